//! Parses the value of `-f`, which is in upper case.

use crate::model::command_line::{ParseResult, parse_byte_count};
use crate::model::dataset::storage::{Filter, NBIT, SCALE_OFFSET, SCALE_TYPE_INTEGER, SZIP};
use crate::model::filter::blosc::COMPRESSOR_NAMES;
use crate::model::filter::codec::{BITSHUFFLE, BLOSC, DEFLATE, FLETCHER32, LZ4, LZF, SHUFFLE, ZSTD};
use crate::model::filter::framed::Bitshuffle;
use std::str::FromStr;

/// `H5Z_FILTER_NONE`, which represents `-f NONE`.
pub const FILTER_NONE: i32 = 0;

/// Returns the value of each of `names` in `arguments`. A value without a name is that of the first name.
fn read_named_arguments<'a, const N: usize>(
    arguments: &[&'a str],
    names: [&str; N],
) -> ParseResult<[Option<&'a str>; N]> {
    let mut values = [None; N];
    for argument in arguments {
        let (name, value) = argument.split_once('=').unwrap_or((names[0], argument));
        let index = names.iter().position(|known| *known == name.trim());
        let index =
            index.ok_or_else(|| format!("unknown parameter {name:?}; expected {}", names.join(", ")))?;
        values[index]
            .replace(value.trim())
            .is_none()
            .ok_or_else(|| format!("{name} is specified more than once"))?;
    }
    Ok(values)
}

fn parse_level(text: Option<&str>, default: u32, max: u32) -> ParseResult<u32> {
    let level = text.map_or(Ok(default), parse_number)?;
    Some(level).filter(|&level| level <= max).ok_or_else(|| format!("expected a LEVEL from 0 to {max}"))
}

fn parse_bitshuffle(arguments: &[&str]) -> ParseResult<Vec<u32>> {
    let [compressor, level, block_length] =
        read_named_arguments(arguments, ["COMPRESSOR", "LEVEL", "BLOCK"])?;
    let block_length = block_length.map_or(Ok(0), parse_number)?;
    match (compressor.unwrap_or("LZ4"), level) {
        ("ZSTD", _) => Ok(vec![block_length, Bitshuffle::ZSTD_CODE, parse_level(level, 3, 22)?]),
        ("LZ4", None) => Ok(vec![block_length, Bitshuffle::LZ4_CODE]),
        ("NONE", None) => Ok(vec![block_length, 0]),
        _ => Err("expected the compressor LZ4, ZSTD or NONE, and a LEVEL only for ZSTD".into()),
    }
}

fn parse_blosc(arguments: &[&str]) -> ParseResult<Vec<u32>> {
    let [compressor, level, shuffle] = read_named_arguments(arguments, ["COMPRESSOR", "LEVEL", "SHUFFLE"])?;
    let compressor = compressor.unwrap_or("LZ4").as_bytes();
    let compressor_code = COMPRESSOR_NAMES
        .iter()
        .position(|name| name.is_some_and(|name| name.to_bytes().eq_ignore_ascii_case(compressor)))
        .ok_or("expected the compressor LZ4, LZ4HC, ZSTD, ZLIB or BLOSCLZ")?;
    let shuffle_mode = ["NONE", "BYTE", "BIT"].iter().position(|mode| *mode == shuffle.unwrap_or("BYTE"));
    let shuffle_mode = shuffle_mode.ok_or("expected SHUFFLE=NONE, BYTE or BIT")?;
    Ok(vec![0, 0, 0, 0, parse_level(level, 5, 9)?, shuffle_mode as u32, compressor_code as u32])
}

fn parse_lz4(arguments: &[&str]) -> ParseResult<Vec<u32>> {
    let [block_size] = read_named_arguments(arguments, ["BLOCK"])?;
    Ok(vec![block_size.map_or(Ok(0), |size| parse_byte_count(size.as_bytes(), 0..=1 << 30))? as u32])
}

fn are_parameters_valid(id: i32, parameters: &[u32]) -> bool {
    match (id, parameters) {
        (DEFLATE, [level]) => *level <= 9,
        (SZIP, [_, pixel_count]) => (2..=32).contains(pixel_count) && pixel_count % 2 == 0,
        (SCALE_OFFSET, [_, _]) => true,
        (BITSHUFFLE, _) => Bitshuffle::new(&[&[0, 0, 1], parameters].concat()).is_some(),
        (BLOSC, _) => parameters.iter().skip(4).zip([9, 2, 5]).all(|(&value, max)| value <= max),
        _ => !matches!(id, DEFLATE | SZIP | SCALE_OFFSET),
    }
}

pub(super) fn parse_number<T: FromStr>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| format!("{text:?} is not an integer, or is out of range"))
}

/// Parses a 32-bit integer as C's `strtoul` does: hexadecimal after `0X`, octal after `0`, and negative numbers in
/// two's complement.
fn parse_c_integer(text: &str) -> Result<u32, String> {
    let (sign, digits) = text.trim().strip_prefix('-').map_or((1, text.trim()), |digits| (-1, digits));
    let (radix, digits) = digits
        .strip_prefix("0X")
        .map_or((if digits.starts_with('0') { 8 } else { 10 }, digits), |digits| (16, digits));
    let value = u32::from_str_radix(digits, radix).ok().map(|magnitude| sign * i64::from(magnitude));
    let value = value.filter(|&value| value >= i32::MIN.into());
    value.map(|value| value as u32).ok_or_else(|| format!("{text:?} is not an integer, or is out of range"))
}

pub(super) fn parse_filter(text: &str) -> Result<Filter, String> {
    let (name, arguments) = text
        .split_once(['=', ','])
        .map_or((text, Vec::new()), |(name, arguments)| (name, arguments.split(',').collect()));
    let (id, parameters) = match (name, &arguments[..]) {
        ("NONE", []) => (FILTER_NONE, vec![]),
        ("SHUF", []) => (SHUFFLE, vec![]),
        ("NBIT", []) => (NBIT, vec![]),
        ("LZF", []) => (LZF, vec![]),
        ("LZ4", _) => (LZ4, parse_lz4(&arguments)?),
        ("BLOSC", _) => (BLOSC, parse_blosc(&arguments)?),
        ("BSHUF", _) => {
            let parameters =
                Some(parse_bitshuffle(&arguments)?).filter(|values| are_parameters_valid(BITSHUFFLE, values));
            (BITSHUFFLE, parameters.ok_or("expected a BLOCK length in elements that is a multiple of 8")?)
        }
        ("FLET", []) => return Ok(Filter::new(FLETCHER32, false, &[])),
        ("GZIP", [level]) => {
            let level = Some(parse_number(level)?).filter(|&level| level <= 9);
            (DEFLATE, vec![level.ok_or("expected a GZIP level from 0 to 9")?])
        }
        ("ZSTD", [level]) => {
            let level = Some(parse_number::<i32>(level)?).filter(|&level| level <= 22);
            (ZSTD, vec![level.ok_or("expected a ZSTD level of at most 22")? as u32])
        }
        ("SOFF", [scale_factor, scale_type @ ("IN" | "DS")]) => {
            let scale_type = if *scale_type == "IN" { SCALE_TYPE_INTEGER } else { 0 };
            (SCALE_OFFSET, vec![scale_type, parse_number::<u16>(scale_factor)?.into()])
        }
        ("SZIP", [pixels_per_block, coding @ ("NN" | "EC")]) => {
            let pixels_per_block = Some(parse_number::<u32>(pixels_per_block)?)
                .filter(|pixel_count| (2..=32).contains(pixel_count) && pixel_count % 2 == 0)
                .ok_or("expected an even number of SZIP pixels per block, from 2 to 32")?;
            // The options mask includes the two bits that `H5Pset_szip` always sets.
            (SZIP, vec![129 | if *coding == "NN" { 32 } else { 4 }, pixels_per_block])
        }
        ("UD", [id, arguments @ ..]) => {
            let id = Some(parse_number::<u16>(id)?)
                .filter(|&id| id > 0)
                .ok_or("expected a filter ID from 1 to 65535")?;
            let values: Vec<_> =
                arguments.iter().map(|text| parse_c_integer(text)).collect::<Result<_, _>>()?;
            let parameters = values.get(2..).unwrap_or_default();
            are_parameters_valid(id.into(), parameters)
                .ok_or_else(|| format!("parameters {parameters:?} are invalid for filter {id}"))?;
            return match values[..] {
                [] | [0 | 1] => Ok(Filter::new(id.into(), values == [1], &[])),
                [flag @ (0 | 1), parameter_count, ref parameters @ ..]
                    if parameter_count as usize == parameters.len() =>
                {
                    Ok(Filter::new(id.into(), flag == 1, parameters))
                }
                _ => Err(
                    "expected UD=<filter ID>,<0 if mandatory, 1 if optional>,<parameter count>,<parameters>"
                        .into(),
                ),
            };
        }
        _ => {
            return Err("expected one of NONE, GZIP=n, ZSTD=n, LZF, LZ4, BSHUF, BLOSC, SZIP=n,NN|EC, \
                        SHUF, FLET, NBIT, SOFF=n,IN|DS or UD=..."
                .into());
        }
    };
    Ok(Filter::new(id, true, &parameters))
}
