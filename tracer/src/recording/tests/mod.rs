mod events;

use std::cell::Cell;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::NamedTempFile;
use zstd::bulk::Compressor;

use self::events::{every_variant, level, small_tick};
use super::format::{self, HEADER_BYTES, MAX_COMPRESSED_BYTES, MAX_RECORD_BYTES};
use super::{Error, Reader, Writer};
use crate::model::{Event, Layer, SECOND, Tick};

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn drain(reader: &mut Reader) -> Vec<Event> {
    std::iter::from_fn(|| reader.next_event().unwrap()).collect()
}

/// The events in a file of `bytes`, and whether it is damaged.
fn read(bytes: &[u8]) -> (Vec<Event>, bool) {
    let mut reader = Reader::open(file_of(bytes).path()).unwrap();
    (drain(&mut reader), reader.damaged())
}

/// A recording with a block for each event, and the offset at which each block ends.
fn one_block_each(events: &[Event]) -> (Vec<u8>, Vec<usize>) {
    let file = NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.reopen().unwrap()).unwrap();
    let mut ends = Vec::new();
    for event in events {
        writer.push(event).unwrap();
        writer.flush().unwrap();
        ends.push(file.as_file().metadata().unwrap().len() as usize);
    }
    (fs::read(file.path()).unwrap(), ends)
}

/// A recording of two events with `middle` between their blocks.
fn around(middle: &[u8]) -> (Vec<u8>, Vec<Event>) {
    let events = vec![small_tick(1), small_tick(2)];
    let (bytes, ends) = one_block_each(&events);
    ([&bytes[..ends[0]], middle, &bytes[ends[0]..]].concat(), events)
}

fn block_of(compressed: Vec<u8>) -> Vec<u8> {
    [format::head(compressed.len() as u32), format::with_crc(compressed)].concat()
}

#[test]
fn every_variant_round_trips_and_dropping_the_writer_flushes() {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    every_variant().iter().for_each(|event| writer.push(event).unwrap());
    drop(writer);
    assert_eq!(read(&bytes), (every_variant(), false));
}

/// A changed line here makes existing recordings unreadable. Only new lines may be accepted.
#[test]
fn the_encoding_of_every_variant_is_pinned() {
    let line = |event| {
        let bytes = postcard::to_stdvec(event).unwrap();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{} {hex}\n", events::name(event))
    };
    let lines: String = every_variant().iter().map(line).collect();
    assert_eq!(lines, include_str!("version-1.txt"));
}

#[test]
fn the_framing_is_pinned() {
    let header = b"\x89memcreep\n\x01\x00";
    let head = b"\xff\x4d\x43\xfe\x0c\x00\x00\x00\x70\xe4\xab\x52";
    let body = b"\x28\xb5\x2f\xfd\x20\x03\x19\x00\x00\x02\x0c\x05\x4d\x81\xc7\xa1";
    assert_eq!(read(&[&header[..], head, body].concat()), (vec![Event::End { at: 5 }], false));
}

#[test]
fn a_file_cut_at_any_byte_keeps_its_whole_blocks_and_is_not_damaged() {
    let events = every_variant();
    let (bytes, ends) = one_block_each(&events);
    for cut in 0..HEADER_BYTES {
        assert!(matches!(Reader::open(file_of(&bytes[..cut]).path()), Err(Error::Empty(_))));
    }
    for cut in HEADER_BYTES..=bytes.len() {
        let whole = ends.partition_point(|&end| end <= cut);
        assert_eq!(read(&bytes[..cut]), (events[..whole].to_vec(), false), "cut at {cut}");
    }
}

#[test]
fn a_tail_of_zeros_is_not_damage_and_is_read_once_it_is_filled() {
    let events = every_variant();
    let (bytes, ends) = one_block_each(&events);
    for cut in [ends[2], ends[2] + 5, ends[2] + 40] {
        let file = file_of(&bytes[..cut]);
        file.as_file().set_len(bytes.len() as u64).unwrap();
        let mut reader = Reader::open(file.path()).unwrap();
        assert_eq!(drain(&mut reader), events[..3]);
        file.reopen().unwrap().write_all(&bytes).unwrap();
        assert_eq!(drain(&mut reader), events[3..]);
        assert!(!reader.damaged());
    }
}

#[test]
fn a_growing_file_is_followed_byte_by_byte_even_past_damage() {
    for garbage in [&[][..], &[0xaa; 50]] {
        let (bytes, events) = around(garbage);
        let mut file = file_of(&bytes[..HEADER_BYTES]);
        let mut reader = Reader::open(file.path()).unwrap();
        let mut seen = Vec::new();
        for &byte in &bytes[HEADER_BYTES..] {
            file.write_all(&[byte]).unwrap();
            seen.extend(drain(&mut reader));
        }
        assert_eq!((seen, reader.damaged()), (events, !garbage.is_empty()));
    }
}

#[test]
fn corruption_costs_only_the_blocks_that_it_touches() {
    let events = every_variant();
    let (intact, ends) = one_block_each(&events);
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..2000 {
        let mut bytes = intact.clone();
        for _ in 0..random.random_range(1..6) {
            let start = random.random_range(HEADER_BYTES..bytes.len());
            let end = bytes.len().min(start + (1 << random.random_range(0..7)));
            random.fill(&mut bytes[start..end]);
        }
        let starts = [HEADER_BYTES].into_iter().chain(ends.iter().copied());
        let kept = (events.iter().zip(starts.zip(&ends)))
            .filter(|&(_, (start, &end))| bytes[start..end] == intact[start..end])
            .map(|(event, _)| event.clone());
        assert_eq!(read(&bytes), (kept.collect(), bytes != intact));
    }
}

#[test]
fn a_block_is_found_at_any_distance_from_the_damage() {
    for (length, byte) in (4080..4110).chain([1, 100_000]).zip([0, 0xff].into_iter().cycle()) {
        let (bytes, events) = around(&vec![byte; length]);
        assert_eq!(read(&bytes), (events, true), "{length} bytes of {byte}");
    }
}

#[test]
fn lengths_past_the_limits_are_damage() {
    // It would be read as an event, were it not for the limit.
    let note = postcard::to_stdvec(&Event::Note("x".repeat(MAX_RECORD_BYTES))).unwrap();
    let records = [postcard::to_stdvec(&note.len()).unwrap(), note].concat();
    let blocks = [
        format::head(MAX_COMPRESSED_BYTES as u32 + 1),
        format::head(u32::MAX),
        format::pack(&records, &mut Compressor::new(1).unwrap()).unwrap(),
        // A frame that states no size, and one that states an exabyte.
        block_of(b"\x28\xb5\x2f\xfd\0\0\x19\0\0\x02\x0c\x05".to_vec()),
        block_of([&b"\x28\xb5\x2f\xfd\xe0"[..], &(1u64 << 60).to_le_bytes(), &[1, 0, 0]].concat()),
    ];
    for block in blocks {
        let (bytes, events) = around(&block);
        assert_eq!(read(&bytes), (events, true));
    }
}

#[test]
fn a_record_that_cannot_be_decoded_costs_only_itself() {
    let unknown_variant = [2, 127, 0];
    let endless_stack = [11, 4, 0, 255, 255, 255, 255, 255, 255, 255, 255, 127];
    let records = [&unknown_variant[..], &endless_stack, &[2, 12, 5], &[100, 12]].concat();
    let block = format::pack(&records, &mut Compressor::new(1).unwrap()).unwrap();
    assert_eq!(read(&[format::header(), block].concat()), (vec![Event::End { at: 5 }], true));
}

#[test]
fn a_tick_with_a_million_levels_round_trips() {
    let mut random = StdRng::seed_from_u64(2);
    let mut levels = vec![level(Layer::Tensor(Some(7)), u32::MAX, 0); 1_000_000];
    for level in &mut levels {
        [level.bytes, level.blocks, level.size_classes] = random.random();
    }
    let events = [Event::Tick(Tick { levels, ..Tick::default() }), small_tick(1)];
    let (read, damaged) = read(&one_block_each(&events).0);
    assert!(read == events && !damaged);
}

#[test]
fn an_event_over_the_limit_is_refused_and_the_rest_are_kept() {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    writer.push(&small_tick(1)).unwrap();
    let error = writer.push(&Event::Note("x".repeat(MAX_RECORD_BYTES))).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
    writer.push(&small_tick(2)).unwrap();
    drop(writer);
    assert_eq!(read(&bytes), (vec![small_tick(1), small_tick(2)], false));
}

#[test]
fn a_block_costs_25_bytes_and_an_empty_flush_nothing() {
    let tick = small_tick(7 * 86_400 * SECOND);
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    writer.flush().unwrap();
    writer.push(&tick).unwrap();
    writer.flush().unwrap();
    writer.flush().unwrap();
    drop(writer);
    let record = 1 + postcard::to_stdvec(&tick).unwrap().len();
    assert!(bytes.len() <= HEADER_BYTES + record + 25, "{} bytes", bytes.len());
}

#[test]
fn a_full_buffer_is_written_unasked_and_progress_rises_to_one() {
    let file = NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.reopen().unwrap()).unwrap();
    (0..100_000).for_each(|at| writer.push(&small_tick(at * SECOND)).unwrap());
    let mut reader = Reader::open(file.path()).unwrap();
    let mut shares = vec![reader.progress()];
    while reader.next_event().unwrap().is_some() {
        shares.push(reader.progress());
    }
    assert!(shares.len() > 80_000 && shares.is_sorted() && shares[1] < 0.2);
    assert_eq!(reader.progress(), 1.0);
}

#[test]
fn a_disk_that_was_full_for_a_while_leaves_no_hole() {
    struct Disk<'a>(&'a mut Vec<u8>, &'a Cell<usize>);
    impl Write for Disk<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match bytes.len().min(self.1.get() - self.0.len()) {
                0 => Err(io::ErrorKind::StorageFull.into()),
                count => self.0.write(&bytes[..count]),
            }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (mut bytes, capacity) = (Vec::new(), Cell::new(HEADER_BYTES + 20));
    let mut writer = Writer::new(Disk(&mut bytes, &capacity)).unwrap();
    for at in [1, 2] {
        writer.push(&small_tick(at)).unwrap();
        assert_eq!(writer.flush().unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
    capacity.set(1000);
    writer.flush().unwrap();
    drop(writer);
    assert_eq!(read(&bytes), (vec![small_tick(1), small_tick(2)], false));
}

#[test]
fn a_file_that_shrinks_under_the_reader_is_an_error() {
    let file = file_of(&around(&[]).0);
    let mut reader = Reader::open(file.path()).unwrap();
    drain(&mut reader);
    file.as_file().set_len(0).unwrap();
    assert!(matches!(reader.next_event(), Err(Error::Shrunk(_))));
}

#[test]
fn each_error_is_one_line_with_the_path_and_a_fix() {
    let folder = tempfile::tempdir().unwrap();
    let holding = |name, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    };
    let pipe = folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    let cases = [
        (folder.path().join("no\nsuch"), "does not exist"),
        (folder.path().to_owned(), "is a directory"),
        (pipe, "is a pipe"),
        (holding("empty", b""), "is empty"),
        (holding("plain", b"").join("below"), "cannot read"),
        (holding("short", b"hi"), "not a memcreep recording"),
        (holding("text", b"memcreep report of a job\n"), "not a memcreep recording"),
        (holding("newer", b"\x89memcreep\n\x02\0"), "newer version of memcreep (format 2"),
    ];
    for (path, expected) in cases {
        let message = Reader::open(&path).err().unwrap().to_string();
        assert!(message.contains(expected) && message.contains(&format!("{path:?}")), "{message}");
        assert!(message.contains("; ") && !message.contains('\n'), "{message}");
    }
    let denied = Error::from_io(Path::new("a.mcr"), io::ErrorKind::PermissionDenied.into());
    assert!(denied.to_string().starts_with("no permission to read \"a.mcr\"; "));
}
