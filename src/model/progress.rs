//! The fraction of a file's bytes that a phase of h5repack has completed, and the time that it still needs.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct PhaseProgress {
    name: &'static str,
    total_bytes: u64,
    /// The size of the objects before the current one.
    completed_bytes: u64,
    object_bytes: u64,
    /// The completed fraction of the current object, from 0 to 1.
    object_fraction: f64,
}

impl PhaseProgress {
    pub fn new(name: &'static str, total_bytes: u64) -> Self {
        Self { name, total_bytes, completed_bytes: 0, object_bytes: 0, object_fraction: 0.0 }
    }

    pub fn start_object(&mut self, object_bytes: u64) {
        self.add_completed_bytes(self.object_bytes);
        (self.object_bytes, self.object_fraction) = (object_bytes, 0.0);
    }

    pub fn add_completed_bytes(&mut self, byte_count: u64) {
        self.completed_bytes = self.completed_bytes.saturating_add(byte_count);
    }

    /// Adds bytes that the current object has in other files, so that the total does not include them yet.
    pub fn add_external_bytes(&mut self, byte_count: u64) {
        self.object_bytes = self.object_bytes.saturating_add(byte_count);
        self.total_bytes = self.total_bytes.saturating_add(byte_count);
    }

    /// A second pass over an object does not lower its fraction.
    pub fn set_object_fraction(&mut self, fraction: f64) {
        self.object_fraction = self.object_fraction.max(fraction);
    }

    /// Formats the state after `elapsed`, such as `copy 25%, 1:30 left`.
    pub fn format_state(&self, elapsed: Duration) -> String {
        let completed_bytes = self.completed_bytes as f64 + self.object_bytes as f64 * self.object_fraction;
        let fraction = (completed_bytes / self.total_bytes.max(1) as f64).min(0.99);
        let seconds = (elapsed.as_secs_f64() * (1.0 - fraction) / fraction).ceil() as u64;
        let time_left = match seconds {
            _ if fraction < 0.001 => String::new(),
            ..3600 => format!(", {}:{:02} left", seconds / 60, seconds % 60),
            _ => format!(", {}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60),
        };
        format!("{} {}%{time_left}", self.name, (fraction * 100.0) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_left_is_proportional_to_the_remaining_bytes() {
        let mut progress = PhaseProgress::new("copy", 1000);
        assert_eq!(progress.format_state(Duration::from_secs(30)), "copy 0%");
        progress.start_object(50);
        progress.start_object(400);
        progress.set_object_fraction(0.5);
        progress.set_object_fraction(0.1);
        assert_eq!(progress.format_state(Duration::from_secs(30)), "copy 25%, 1:30 left");
        assert_eq!(progress.format_state(Duration::from_secs(1201)), "copy 25%, 1:00:03 left");
        progress.add_external_bytes(9000);
        assert!(progress.format_state(Duration::from_secs(30)).starts_with("copy 47%"));
    }
}
