//! pprof's gzipped protocol buffer, with the sample types of a Go heap profile.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::profile::{Table, merged};
use crate::model::{Profile, units};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&convert(profile).encode_to_vec())?;
    gzip.finish()?.flush()
}

fn convert(profile: &Profile) -> proto::Profile {
    let samples = merged(profile);
    let mut strings = Table::new();
    // The format wants the empty string first.
    strings.number("");
    let mut string = |text| strings.number(text) as i64;
    let id = |number: usize| number as u64 + 1;
    let value = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);

    let mut functions = Table::new();
    let mut locations = Table::new();
    let mut sample = Vec::new();
    for held in &samples {
        let location_id = held.stack.iter().rev().map(|frame| {
            let file = frame.file.as_deref().or(frame.module.as_deref()).unwrap_or_default();
            let function = functions.number((string(frame.function.as_str()), string(file)));
            id(locations.number((function, frame.line)))
        });
        let value = vec![value(held.blocks), value(held.bytes)];
        sample.push(proto::Sample { location_id: location_id.collect(), value });
    }
    // One mapping that is marked as named keeps pprof from looking for the job's binaries.
    let mapping = proto::Mapping { id: 1, has_functions: true };
    let location = locations.values.iter().enumerate().map(|(number, &(function, line))| {
        let line = proto::Line { function_id: id(function), line: line.map_or(0, i64::from) };
        proto::Location { id: id(number), mapping_id: mapping.id, line: vec![line] }
    });
    let function = (functions.values.iter().enumerate())
        .map(|(number, &(name, filename))| proto::Function { id: id(number), name, filename });
    let sample_type = [("inuse_objects", "count"), ("inuse_space", "bytes")]
        .map(|(kind, unit)| proto::ValueType { kind: string(kind), unit: string(unit) });
    proto::Profile {
        sample_type: sample_type.into(),
        sample,
        location: location.collect(),
        function: function.collect(),
        mapping: vec![mapping],
        comment: vec![string(&profile.title)],
        default_sample_type: string("inuse_space"),
        // pprof prints these to a terminal as they are.
        string_table: strings.values.into_iter().map(units::printable).collect(),
    }
}

/// The fields of pprof's `profile.proto` that are used. Names are indexes into `string_table`.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub sample_type: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub sample: Vec<Sample>,
        #[prost(message, repeated, tag = "3")]
        pub mapping: Vec<Mapping>,
        #[prost(message, repeated, tag = "4")]
        pub location: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub function: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub string_table: Vec<String>,
        #[prost(int64, repeated, tag = "13")]
        pub comment: Vec<i64>,
        #[prost(int64, tag = "14")]
        pub default_sample_type: i64,
    }

    #[derive(Message)]
    pub struct ValueType {
        #[prost(int64, tag = "1")]
        pub kind: i64,
        #[prost(int64, tag = "2")]
        pub unit: i64,
    }

    #[derive(Message)]
    pub struct Sample {
        /// Innermost first.
        #[prost(uint64, repeated, tag = "1")]
        pub location_id: Vec<u64>,
        #[prost(int64, repeated, tag = "2")]
        pub value: Vec<i64>,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(bool, tag = "7")]
        pub has_functions: bool,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub mapping_id: u64,
        #[prost(message, repeated, tag = "4")]
        pub line: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = "1")]
        pub function_id: u64,
        #[prost(int64, tag = "2")]
        pub line: i64,
    }

    /// It has no `system_name`: given one, pprof takes `<module>` for a C++ template and cuts it.
    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(int64, tag = "2")]
        pub name: i64,
        #[prost(int64, tag = "4")]
        pub filename: i64,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::super::fixtures::*;
    use super::*;

    fn round_trip(profile: &Profile) -> proto::Profile {
        let (mut gzip, mut plain) = (Vec::new(), Vec::new());
        write(profile, &mut gzip).unwrap();
        flate2::read::GzDecoder::new(&gzip[..]).read_to_end(&mut plain).unwrap();
        proto::Profile::decode(&plain[..]).unwrap()
    }

    #[test]
    fn samples_resolve_to_their_frames_innermost_first() {
        let read = round_trip(&profile());
        let text = |index: i64| read.string_table[index as usize].as_str();
        let types: Vec<_> = read.sample_type.iter().map(|t| (text(t.kind), text(t.unit))).collect();
        assert_eq!(types, [("inuse_objects", "count"), ("inuse_space", "bytes")]);
        assert_eq!([text(0), text(read.default_sample_type)], ["", "inuse_space"]);
        let values: Vec<_> = read.sample.iter().map(|sample| &sample.value[..]).collect();
        assert_eq!(values, [[2, 5000], [1, 3000], [1, 500]]);
        let frames = read.sample[0].location_id.iter().map(|&id| {
            let line = &read.location.iter().find(|location| location.id == id).unwrap().line[0];
            let function = read.function.iter().find(|f| f.id == line.function_id).unwrap();
            format!("{} {}:{}", text(function.name), text(function.filename), line.line)
        });
        assert_eq!(
            frames.collect::<Vec<_>>(),
            ["malloc /lib/libx.so:0", "log_metrics /job/train.py:88", "<module> /job/train.py:120"]
        );
    }

    #[test]
    fn names_stay_text_and_sizes_stay_positive() {
        let read = round_trip(&hostile_profile());
        assert_eq!(read.sample.len(), HOSTILE.len());
        assert!(HOSTILE.iter().all(|name| read.string_table.contains(&units::printable(name))));
        assert_inert(&read.string_table.concat());
        assert_eq!(round_trip(&flat(&[("f", u64::MAX)])).sample[0].value, [1, i64::MAX]);
    }
}
