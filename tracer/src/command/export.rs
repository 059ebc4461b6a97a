//! `memcreep export`: a profile of one moment or of the growth between two, or a whole report.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};

use super::{
    args::{Export, Format},
    console, files,
    merged::Recordings,
};
use crate::{
    analysis::Moment,
    export::{folded, growth, html, pprof, speedscope, svg},
    model::Memory,
    recording::{self, Reader},
};

pub fn export(args: &Export) -> Result<ExitCode> {
    let (path, is_stdout) = (&args.output, args.output == Path::new("-"));
    let format = args.format.unwrap_or_else(|| format_of(path));
    let is_garble = format == Format::Pprof && is_stdout && io::stdout().is_terminal();
    ensure!(!is_garble, "a pprof profile is not text; name a file with -o");
    let is_recording = matches!(Reader::open(path), Ok(_) | Err(recording::Error::Newer { .. }));
    ensure!(is_stdout || !is_recording, "{path:?} is a recording; choose another name with -o");

    let job = Recordings::load(&args.recordings.files, &console::progress("reading", Some(0)))?;
    let (moment, since) = match (args.diff, args.epoch) {
        (Some((a, b)), _) => (job.epoch(b)?, Some(job.epoch(a)?)),
        (_, Some(number)) => (job.epoch(number)?, None),
        _ => (if args.peak { Moment::Peak } else { Moment::Settled }, None),
    };
    let mut content = Vec::new();
    match format {
        Format::Html => write_page(&job, args.memory.into(), (moment, since), &mut content)?,
        _ => write_profile(&job, format, args.memory.into(), (moment, since), &mut content)?,
    }
    match is_stdout {
        true => console::print(|out| out.write_all(&content))?,
        false => files::write(path, &content)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn format_of(path: &Path) -> Format {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("html" | "htm") => Format::Html,
        Some("svg") => Format::Svg,
        Some("pprof" | "pb" | "gz") => Format::Pprof,
        Some("json" | "speedscope") => Format::Speedscope,
        _ => Format::Folded,
    }
}

/// What to show, and what to compare it with.
type Span = (Moment, Option<Moment>);

fn write_profile(
    job: &Recordings,
    format: Format,
    memory: Memory,
    (moment, since): Span,
    out: &mut dyn Write,
) -> Result<()> {
    let wanted = Vec::from_iter([moment].into_iter().chain(since).map(|at| (memory, at)));
    let progress = console::progress("exporting", Some(0));
    let mut profiles = job.profiles(&wanted, &progress)?;
    let (mut after, before) = (profiles.next().context("no profile")?, profiles.next());
    if let (Format::Pprof | Format::Speedscope, Some(before)) = (format, &before) {
        after = growth(before, &after);
    }
    Ok(match (format, &before) {
        (Format::Pprof, _) => pprof::write(&after, out),
        (Format::Speedscope, _) => speedscope::write(&after, out),
        (Format::Svg, Some(before)) => svg::write_diff(before, &after, out),
        (Format::Svg, None) => svg::write(&after, out),
        (_, Some(before)) => folded::write_diff(before, &after, out),
        (_, None) => folded::write(&after, out),
    }?)
}

/// The page has every kind of memory at every epoch. It opens on those that were asked for.
fn write_page(
    job: &Recordings,
    first: Memory,
    (moment, since): Span,
    out: &mut dyn Write,
) -> Result<()> {
    let snapshot = job.snapshot();
    let epochs = snapshot.epochs.iter().enumerate();
    let epochs = epochs.map(|(index, epoch)| (Moment::Epoch(index), epoch.label.as_str()));
    let (moments, labels): (Vec<_>, Vec<_>) =
        epochs.chain([(Moment::Peak, "the peak"), (Moment::Settled, "the end")]).unzip();
    let index = |wanted| moments.iter().position(|moment| *moment == wanted).unwrap_or(0);
    let mut flames = html::Flames::new(&labels, index(moment), since.map(index));
    let mut memories = [Memory::Host, Memory::Gpu, Memory::Pinned];
    memories.sort_by_key(|memory| *memory != first);
    let wanted = memories.iter().flat_map(|memory| moments.iter().map(|at| (*memory, *at)));
    let progress = console::progress("exporting", Some(0));
    job.profiles(&Vec::from_iter(wanted), &progress)?.for_each(|profile| flames.add(&profile));
    Ok(html::write(snapshot, &flames, out)?)
}
