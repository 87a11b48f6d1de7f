//! Plots run time against object count on log-log axes, with one panel for each command and shape.

use crate::cases::{Baseline, Input, get_value_name};
use crate::compare::Row;
use anyhow::{Result, ensure};
use plotters::prelude::*;
use std::collections::BTreeMap;
use std::path::Path;

/// The points (object count, seconds) of each curve, by label.
type Curves = BTreeMap<String, Vec<(f64, f64)>>;

/// A colourblind-safe palette.
const COLOURS: [RGBColor; 3] = [RGBColor(213, 94, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115)];

fn collect_panels(rows: &[Row]) -> BTreeMap<String, Curves> {
    let our_curve_baseline = if rows.iter().any(|row| row.case.versus == Baseline::Peer) {
        Baseline::Peer
    } else {
        Baseline::Original
    };
    let mut panels = BTreeMap::<String, Curves>::new();
    for row in rows.iter().filter(|row| matches!(row.case.versus, Baseline::Original | Baseline::Peer)) {
        let Input::Generated { shape, objects, .. } = &row.case.input else { continue };
        let curves =
            panels.entry(format!("{}, shape \"{}\"", row.case.tool, get_value_name(shape))).or_default();
        let stock_curve = Some((format!("HDF5 {}", row.release), &row.stock));
        let our_curve = (row.case.versus == our_curve_baseline)
            .then(|| (format!("h5trav-rs in {}", row.release), &row.ours));
        for (label, timing) in stock_curve.into_iter().chain(our_curve) {
            // A run that timed out adds no data point.
            curves.entry(label).or_default().extend(
                timing.as_measurement().map(|measurement| (*objects as f64, measurement.median_seconds)),
            );
        }
    }
    panels
}

pub fn write_plot(rows: &[Row], path: &Path) -> Result<()> {
    let panels = collect_panels(rows);
    ensure!(!panels.is_empty(), "--plot needs a case that compares with stock tools on a generated file");
    let iter_points = || panels.values().flat_map(Curves::values).flatten();
    let compute_axis_range = |get_coordinate: fn(&(f64, f64)) -> f64, margin: f64| {
        (iter_points().map(get_coordinate).fold(f64::MAX, f64::min) / margin
            ..iter_points().map(get_coordinate).fold(0.0, f64::max) * margin)
            .log_scale()
    };
    let canvas = SVGBackend::new(path, (460 * panels.len() as u32, 360)).into_drawing_area();
    canvas.fill(&WHITE)?;
    for (area, (title, curves)) in canvas.split_evenly((1, panels.len())).iter().zip(&panels) {
        let mut chart = ChartBuilder::on(area)
            .caption(title, ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(56)
            .build_cartesian_2d(
                compute_axis_range(|point| point.0, 1.3),
                compute_axis_range(|point| point.1, 2.0),
            )?;
        let format_tick = |value: &f64| format!("{}", *value as f32);
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .label_style(("sans-serif", 15))
            .x_desc("objects")
            .y_desc("seconds")
            .x_labels(5)
            .y_labels(6)
            .x_label_formatter(&format_tick)
            .y_label_formatter(&format_tick)
            .draw()?;
        for ((label, points), colour) in curves.iter().zip(COLOURS.iter().cycle()) {
            let line_style = colour.filled().stroke_width(2);
            let series = chart.draw_series(LineSeries::new(points.clone(), line_style).point_size(3))?;
            series.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], line_style));
        }
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::LowerRight)
            .label_font(("sans-serif", 15))
            .background_style(WHITE)
            .draw()?;
    }
    Ok(canvas.present()?)
}
