//! `h5trav-run`: adds the loader to `LD_PRELOAD`, and executes the command. In each process, the loader then
//! decides whether to load h5trav-rs.
// Rust's runtime would read `/proc/self/maps`, install signal handlers, and reopen closed standard streams.
#![no_main]

use std::convert::Infallible;
use std::ffi::{CString, OsString, c_int};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::{env, ptr};

const HELP: &str = "\
Runs a command so that the HDF5 tools that it starts use h5trav-rs.

Usage: h5trav-run COMMAND [ARGUMENT]...
       h5trav-run --help | --version

The command keeps its arguments, streams, signals and exit status. Examples:

  h5trav-run h5dump -H big.h5
  h5trav-run ./nightly.sh";

/// Returns the new value of `LD_PRELOAD`: the loader, followed by the current entries.
fn build_preload_list() -> io::Result<OsString> {
    let loader = env::current_exe()?.with_file_name("../lib/h5trav-rs/loader.so");
    let entry = h5trav_run::get_preload_path(&loader);
    let mut preload_list =
        entry.map_err(|error| io::Error::other(format!("{loader:?}: {error}")))?.into_os_string();
    if let Some(existing_entries) = env::var_os("LD_PRELOAD") {
        preload_list.extend([":".as_ref(), existing_entries.as_os_str()]);
    }
    Ok(preload_list)
}

/// Replaces this process with the command `arguments`. `Command::exec` would reset an ignored SIGPIPE.
fn exec_command(arguments: &[OsString]) -> io::Result<Infallible> {
    let arguments =
        arguments.iter().map(|argument| CString::new(argument.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let argv = Vec::from_iter(arguments.iter().map(|argument| argument.as_ptr()).chain([ptr::null()]));
    let preload_list = build_preload_list()?;
    // SAFETY: the process is single-threaded, and `argv` is a null-terminated array of C strings.
    unsafe {
        env::set_var("LD_PRELOAD", preload_list);
        libc::execvp(argv[0], argv.as_ptr());
    }
    Err(io::Error::last_os_error())
}

// SAFETY: the program has no other `main`.
#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    match &arguments[..] {
        [option, ..] if option == "--help" || option == "-h" => println!("{HELP}"),
        [option, ..] if option == "--version" || option == "-V" => {
            println!("h5trav-run {}", env!("CARGO_PKG_VERSION"))
        }
        arguments => {
            let command @ [program, ..] = arguments.trim_prefix(&["--".into()]) else {
                eprintln!("{HELP}");
                return 2;
            };
            let Err(error) = exec_command(command);
            eprintln!("h5trav-run: cannot run {program:?}: {error}");
            // The shell's conventional exit statuses, which cannot be confused with h5diff's 1 (files differ).
            return if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
        }
    }
    0
}
