//! `memcreep export`: a profile of one moment, or of the growth between two.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};

use super::{
    args::{Export, Format},
    console, files, replay,
};
use crate::{
    analysis::{Analysis, Moment},
    export::{folded, growth, pprof, speedscope, svg},
    model::Profile,
    recording::{self, Reader},
};

pub fn export(args: &Export) -> Result<ExitCode> {
    let (path, is_stdout) = (&args.output, args.output == Path::new("-"));
    let format = args.format.unwrap_or_else(|| format_of(path));
    let is_garble = format == Format::Pprof && is_stdout && io::stdout().is_terminal();
    ensure!(!is_garble, "a pprof profile is not text; name a file with -o");
    let is_recording = matches!(Reader::open(path), Ok(_) | Err(recording::Error::Newer { .. }));
    ensure!(is_stdout || !is_recording, "{path:?} is a recording; choose another name with -o");

    let (analysis, _) = replay::load(&args.recordings.files)?;
    let profile = |moment| analysis.profile(args.memory.into(), moment);
    let at_end_of = |number| epoch(&analysis, number).map(profile);
    let (mut content, progress) = (Vec::new(), console::progress("exporting", None));
    match (args.diff, args.epoch) {
        (Some((a, b)), _) => write_diff(format, &at_end_of(a)?, &at_end_of(b)?, &mut content)?,
        (_, Some(number)) => write(format, &at_end_of(number)?, &mut content)?,
        _ if args.peak => write(format, &profile(Moment::Peak), &mut content)?,
        _ => write(format, &profile(Moment::Settled), &mut content)?,
    }
    drop(progress);
    match is_stdout {
        true => console::print(|out| out.write_all(&content))?,
        false => files::write(path, &content)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn format_of(path: &Path) -> Format {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("svg") => Format::Svg,
        Some("pprof" | "pb" | "gz") => Format::Pprof,
        Some("json" | "speedscope") => Format::Speedscope,
        _ => Format::Folded,
    }
}

fn epoch(analysis: &Analysis, number: u64) -> Result<Moment> {
    analysis.epoch_numbered(number).map(Moment::Epoch).with_context(|| {
        let count = analysis.epoch_count();
        format!("there is no epoch {number} among the {count}; `memcreep report --json` lists them")
    })
}

fn write(format: Format, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Folded => folded::write(profile, out),
        Format::Svg => svg::write(profile, out),
        Format::Pprof => pprof::write(profile, out),
        Format::Speedscope => speedscope::write(profile, out),
    }
}

fn write_diff(
    format: Format,
    before: &Profile,
    after: &Profile,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Folded => folded::write_diff(before, after, out),
        Format::Svg => svg::write_diff(before, after, out),
        _ => write(format, &growth(before, after), out),
    }
}
