//! A file name with the VOL connector and the virtual file driver that the command line selects for it.

use super::command_line::{ParseResult, parse_integer, to_c_string};
use std::ffi::CString;

/// A VOL connector or a virtual file driver, selected by name or by numeric identifier.
#[derive(Clone, Debug, PartialEq)]
pub enum Plugin {
    Name(CString),
    Number(i32),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileAccess {
    pub name: CString,
    pub connector: Option<Plugin>,
    pub connector_info: Option<CString>,
    pub driver: Option<Plugin>,
    pub driver_info: Option<CString>,
}

impl FileAccess {
    /// Applies a VOL or VFD option. `option` is the long name without the affix that selects the file, such
    /// as `vol-name` for `--src-vol-name`.
    pub fn set_option(&mut self, option: &str, value: &[u8]) -> ParseResult {
        let parse_number = || parse_integer(value, 0..=i32::MAX).map(Plugin::Number);
        match option {
            "vol-value" => self.connector = Some(parse_number()?),
            "vol-name" => self.connector = Some(Plugin::Name(to_c_string(value))),
            "vol-info" => self.connector_info = Some(to_c_string(value)),
            "vfd-value" => self.driver = Some(parse_number()?),
            "vfd-name" => self.driver = Some(Plugin::Name(to_c_string(value))),
            "vfd-info" => self.driver_info = Some(to_c_string(value)),
            _ => unreachable!("{option} is not a VOL or VFD option"),
        }
        Ok(())
    }

    pub fn has_plugin(&self) -> bool {
        self.connector.is_some() || self.driver.is_some()
    }
}
