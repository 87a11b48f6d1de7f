//! Tokenizes the option file of `-e`.

/// Splits `text` into arguments at whitespace. At the start of an argument, `#` begins a comment, and a quote
/// begins a string that may contain whitespace.
pub fn split_arguments(text: &[u8]) -> Result<Vec<Vec<u8>>, &'static str> {
    (!text.contains(&0)).ok_or("the option file contains a NUL byte; save it as UTF-8 text")?;
    let mut remainder = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    let find_end =
        |text: &[u8], is_delimiter: fn(&u8) -> bool| text.iter().position(is_delimiter).unwrap_or(text.len());
    let mut arguments = Vec::new();
    while let [first_byte, tail @ ..] = remainder {
        let mut argument = Vec::new();
        if *first_byte == b'#' {
            remainder = remainder[find_end(remainder, |byte| b"\r\n".contains(byte))..].trim_ascii_start();
            continue;
        } else if let Some(long_option @ (b"--filter=" | b"--layout=")) = remainder.get(..9) {
            arguments.push(long_option[..8].to_vec());
            remainder = remainder[9..].trim_ascii_start();
            continue;
        } else if b"\"'".contains(first_byte) {
            let end = tail
                .iter()
                .position(|byte| byte == first_byte)
                .ok_or("unterminated quote in the option file")?;
            argument.extend(&tail[..end]);
            remainder = &tail[end + 1..];
        }
        let end = find_end(remainder, u8::is_ascii_whitespace);
        argument.extend(&remainder[..end]);
        arguments.push(argument);
        remainder = remainder[end..].trim_ascii_start();
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use super::split_arguments;

    #[test]
    fn bom_line_endings_quote_style_and_comments_do_not_change_the_arguments() {
        let expected = Ok(["-f", "a b:GZIP=1", "-l", "it's#1:CONTI"].map(Vec::from).to_vec());
        for text in [
            "-f 'a b:GZIP=1' -l it's#1:CONTI",
            "\u{feff}-f\t\"a b\":GZIP=1\r\n\r\n  -l   it's#1:CONTI\r\n",
            "# first\r-f \"a b:GZIP=1\" # second\n-l\nit's#1:CONTI\n#",
        ] {
            assert_eq!(split_arguments(text.as_bytes()), expected, "{text:?}");
        }
        assert!(split_arguments(b"\xff\xfe-\0f\0").is_err() && split_arguments(b"-f 'a").is_err());
    }
}
