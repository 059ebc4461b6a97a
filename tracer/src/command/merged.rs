//! Any number of recordings, read as one job.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;

use super::replay;
use crate::{
    analysis::{
        Analysis, Moment,
        merge::{Merged, Node, ProfileSum},
    },
    model::{Memory, Profile, Snapshot},
};

/// So many analyses are in memory at once, at most. More recordings are read anew for a profile.
const AT_ONCE: usize = 8;

pub struct Recordings {
    files: Vec<PathBuf>,
    /// Empty when there are too many to keep.
    analyses: Vec<Analysis>,
    merged: Merged,
}

impl Recordings {
    pub fn load(files: &[PathBuf], progress: &ProgressBar) -> Result<Self> {
        let mut seen = HashSet::new();
        let identity = |file: &Path| fs::metadata(file).map(|it| (it.dev(), it.ino())).ok();
        let is_new = |file: &&PathBuf| identity(file).is_none_or(|identity| seen.insert(identity));
        let files = Vec::from_iter(files.iter().filter(is_new).cloned());
        let (mut nodes, mut analyses) = (Vec::new(), Vec::new());
        let digest = |file: &Path, analysis| {
            let node = Node::new(file.display().to_string(), &analysis);
            (node, (files.len() <= AT_ONCE).then_some(analysis))
        };
        read(&files, progress, digest, |(node, analysis)| {
            nodes.push(node);
            analyses.extend(analysis);
        })?;
        let merged = Merged::new(nodes).context("name a recording")?;
        Ok(Self { files, analyses, merged })
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.merged.snapshot
    }

    /// The end of the epoch that the job calls by this number, or else of the one at this position.
    pub fn epoch(&self, number: u64) -> Result<Moment> {
        let lead = self.merged.lead;
        let index = match self.analyses.get(lead) {
            Some(analysis) => analysis.epoch_numbered(number),
            None => {
                replay::load(&self.files[lead], &ProgressBar::hidden())?.0.epoch_numbered(number)
            }
        };
        index.map(Moment::Epoch).with_context(|| {
            let count = self.snapshot().epochs.len();
            format!(
                "there is no epoch {number} among the {count}; `memcreep report --json` lists them"
            )
        })
    }

    pub fn profiles(
        &self,
        wanted: &[(Memory, Moment)],
        progress: &ProgressBar,
    ) -> Result<impl Iterator<Item = Profile> + use<>> {
        let (mut sum, mut node) = (ProfileSum::new(&self.merged, wanted), 0);
        let mut add = |analysis: &Analysis| {
            sum.add(node, analysis);
            node += 1;
        };
        match &self.analyses[..] {
            [] => read(&self.files, progress, |_, analysis| analysis, |analysis| add(&analysis))?,
            analyses => {
                progress.inc_length(analyses.len() as u64);
                progress.wrap_iter(analyses.iter()).for_each(add);
            }
        }
        Ok(sum.finish())
    }
}

/// Reads and digests several files side by side, and hands the results over in order.
fn read<T: Send>(
    files: &[PathBuf],
    progress: &ProgressBar,
    digest: impl Fn(&Path, Analysis) -> T + Sync,
    mut take: impl FnMut(T),
) -> Result<()> {
    progress.inc_length(files.len() as u64 * replay::STEPS);
    let threads = thread::available_parallelism().map_or(1, usize::from).min(AT_ONCE);
    let one = |file: &Path| anyhow::Ok(digest(file, replay::load(file, progress)?.0));
    for files in files.chunks(threads) {
        thread::scope(|scope| {
            let start = |file| thread::Builder::new().spawn_scoped(scope, move || one(file));
            let others = Vec::from_iter(files[1..].iter().map(PathBuf::as_path).map(start));
            take(one(&files[0])?);
            for reader in others {
                take(reader?.join().map_err(|_| anyhow!("a reader has panicked"))??);
            }
            anyhow::Ok(())
        })?;
    }
    Ok(())
}
