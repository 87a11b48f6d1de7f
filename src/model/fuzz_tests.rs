//! Feeds almost valid input to the parsers and decoders. They may refuse it, but must not panic.
//! For a longer run, set `H5TRAV_TEST_MORE`.

use super::buffer_size::{BufferSize, parse_buffer_size};
use super::dataset::storage::Filter;
use super::filter::codec::{FilterStage, StoredChunk};
use super::filter::packing::validate_chunk_size;
use super::format::cells::Notation;
use super::testing::create_seeded_config;
use super::{diff, repack};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

const NUMBERS: &str = "0 1 2 4 5 6 8 9 32 -1 -0 +3 0x 0x1F 010 255 256 65536 32000 32001 32004 32008 32013 32015 \
    2147483648 4294967295 4294967296 9223372036854775807 18446744073709551615 18446744073709551616 0.5 .5 5. 1e3 \
    1e-400 1e400 1e99999999999 1e-99999 0x1p-1074 nan inf";
const PUNCTUATION: &str = ", : = x ; [ ] / * ** ? { } \\ \" ' # % . - \n \r\n \t \u{feff} é K M GiB e";
const REPACK_WORDS: &str = "-f -l -e -m -b -G -S -P -T -a -t -c -d -s -M -k -j -v -n -u --low --high --verify --merge \
    --page-buffer-size GZIP= ZSTD= SZIP= SOFF= UD= BSHUF= BLOSC= LZ4 LZF NBIT SHUF CHUNK= COMPA NN IN DS PAGE dtype a.h5";
const DIFF_WORDS: &str = "-d -p -n -v -v2 -r -q -N -c -e --atol= --rtol= --ignore-path= --ignore-attribute= --json \
    --exclude-path --use-system-epsilon --page-buffer-size --vfd-value-1 a.h5";

/// Generates text that consists of `words`, numbers, punctuation and arbitrary bytes.
fn generate_text(words: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let select_word =
        |list: &'static str| select(Vec::from_iter(list.split(' ').map(|word| word.as_bytes().to_vec())));
    let part = prop_oneof![
        4 => select_word(words),
        4 => select_word(NUMBERS),
        3 => select_word(PUNCTUATION),
        1 => (1..=255u8).prop_map(|byte| vec![byte]),
    ];
    prop::collection::vec(part, 1..6).prop_map(|parts| parts.concat())
}

/// Generates a command line in which each option has a value, followed by two file names.
fn generate_command_line(words: &'static str) -> impl Strategy<Value = Vec<OsString>> {
    let option = select(Vec::from_iter(words.split(' ').filter(|word| word.starts_with('-'))));
    let options = prop::collection::vec((option, generate_text(words)), 0..3);
    (options, prop::option::of(generate_text(words))).prop_map(|(options, operand)| {
        let options = options.into_iter().flat_map(|(option, value)| match option.ends_with('=') {
            true => vec![[option.as_bytes(), &value].concat()],
            false => vec![option.into(), value],
        });
        let operands = [b"a.h5".to_vec(), b"b.h5".to_vec()].into_iter().chain(operand);
        [b"tool".to_vec()].into_iter().chain(options).chain(operands).map(OsString::from_vec).collect()
    })
}

fn generate_filter() -> impl Strategy<Value = Filter> {
    let parameter = prop_oneof![4 => 0..10u32, 1 => any::<u32>(), 1 => Just(u32::MAX)];
    (
        select(vec![1, 2, 3, 5, 6, 32000, 32001, 32004, 32008, 32013, 32015]),
        prop::collection::vec(parameter, 0..12),
    )
        .prop_map(|(id, parameters)| Filter::new(id, true, &parameters))
}

proptest! {
    #![proptest_config(create_seeded_config(2048))]

    #[test]
    fn h5repack_options_give_a_command_or_a_message(
        arguments in generate_command_line(REPACK_WORDS),
        option_file in prop::collection::vec(generate_text(REPACK_WORDS), 0..4),
    ) {
        let result = repack::command_line::parse(&arguments, &|_| Ok(option_file.join(&b' ')));
        prop_assert!(result.err().is_none_or(|message| !message.is_empty() && !message.contains(['\n', '\x1b'])));
    }

    #[test]
    fn h5diff_options_keep_the_file_names(arguments in generate_command_line(DIFF_WORDS)) {
        if let Ok(diff::command_line::DiffCommand::Compare(parsed)) = diff::command_line::parse(&arguments) {
            let is_argument = |name: &[u8]| arguments.iter().any(|argument| argument.as_encoded_bytes() == name);
            prop_assert!(parsed.files.iter().all(|file| is_argument(file.name.to_bytes())));
        }
    }

    #[test]
    fn a_buffer_size_is_never_zero(text in generate_text("k MB")) {
        prop_assert!(!matches!(parse_buffer_size(&text), BufferSize::Bytes(0) | BufferSize::UnitlessBytes(0)));
    }

    #[test]
    fn a_float_format_prints_a_number(format in "%[0-9]{0,3}(\\.[0-9]{0,3})?l?[efg]", bits: u64) {
        let mut text = Vec::new();
        if let Some(notation) = Notation::new(format.as_bytes()) {
            notation.write_float(&mut text, f64::from_bits(bits));
            prop_assert!(str::from_utf8(&text).unwrap().trim().parse::<f64>().is_ok());
        }
    }

    #[test]
    fn a_damaged_stream_decodes_within_its_limit_or_fails(
        filter in generate_filter(),
        values in prop::collection::vec(0..4u8, 0..600),
        changes in prop::collection::vec((any::<Index>(), any::<u8>()), 0..3),
        length in prop::option::of(any::<Index>()),
    ) {
        let stage = FilterStage::new(filter.id, &filter.parameters);
        let mut bytes = values.clone();
        let is_encoded = stage.is_some_and(|stage| stage.encode(&mut bytes).is_ok_and(|is_encoded| is_encoded));
        for (index, byte) in changes.iter().filter(|_| !values.is_empty()) {
            *index.get_mut(&mut bytes) = *byte;
        }
        bytes.truncate(length.map_or(usize::MAX, |length| length.index(bytes.len() + 1)));
        filter.strip_local_parameters();
        let _ = validate_chunk_size(&[filter], StoredChunk { filter_mask: 0, bytes: bytes.clone() }, values.len());
        if let (Some(stage), true) = (stage, is_encoded) {
            let decoded = stage.decode(bytes, values.len());
            prop_assert!(decoded.as_ref().is_err_and(|error| error.kind().is_recoverable())
                || decoded.as_ref().is_ok_and(|decoded| decoded.len() <= values.len()));
            prop_assert!(!changes.is_empty() || length.is_some() || decoded == Ok(values));
        }
    }
}
