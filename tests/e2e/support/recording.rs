//! A recording, read through the command line as a user's script would read it.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{memcreep, output};

/// The file lasts as long as its [`Scratch`](super::Scratch).
pub struct Recording {
    pub path: PathBuf,
}

impl Recording {
    /// `memcreep VERB FILE ARGS...`
    pub fn command(&self, verb: &str, args: &[&str]) -> Command {
        let mut command = memcreep(&[verb]);
        command.arg(&self.path).args(args);
        command
    }

    #[track_caller]
    pub fn text(&self) -> String {
        output(&mut self.command("report", &[])).success()
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        Report::parse(&output(&mut self.command("report", &["--json"])).success())
    }

    /// The folded export, with arguments such as `--peak` or `--memory gpu`.
    #[track_caller]
    pub fn folded(&self, args: &[&str]) -> Folded {
        let mut export = self.command("export", &["--format", "folded", "-o", "-"]);
        Folded(output(export.args(args)).success())
    }
}

/// The JSON report. Index it as any JSON value, and print it with `{report:#}`.
pub struct Report(pub Value);

/// A finding or a site of the report, which is a JSON value too.
#[derive(Clone, Copy, Debug)]
pub struct Finding<'a>(pub &'a Value);

impl Report {
    #[track_caller]
    pub fn parse(json: &str) -> Self {
        Self(serde_json::from_str(json).unwrap())
    }

    pub fn findings(&self) -> Vec<Finding<'_>> {
        self["findings"].as_array().unwrap().iter().map(Finding).collect()
    }

    /// The findings, and then the lines with no verdict.
    pub fn lines(&self) -> Vec<Finding<'_>> {
        let sites = self["sites"].as_array().unwrap().iter().map(Finding);
        self.findings().into_iter().chain(sites).collect()
    }

    pub fn processes(&self) -> &[Value] {
        self["processes"].as_array().unwrap()
    }

    pub fn alarms(&self) -> Vec<Finding<'_>> {
        self.findings().into_iter().filter(|finding| finding["alarm"] == true).collect()
    }

    #[track_caller]
    pub fn first_finding(&self) -> Finding<'_> {
        let first = self.findings().first().copied();
        first.unwrap_or_else(|| panic!("no finding in {self:#}"))
    }

    pub fn epoch_labels(&self) -> Vec<&str> {
        let epochs = self["epochs"].as_array().unwrap();
        epochs.iter().map(|epoch| epoch["label"].as_str().unwrap()).collect()
    }
}

impl<'a> Finding<'a> {
    /// Outermost first.
    pub fn stack(self) -> &'a [Value] {
        self.0["stack"].as_array().unwrap()
    }

    pub fn functions(self) -> Vec<&'a str> {
        self.stack().iter().filter_map(|frame| frame["function"].as_str()).collect()
    }

    /// The innermost frame whose file ends with the path `file`.
    #[track_caller]
    pub fn frame_in(self, file: &str) -> &'a Value {
        let is_in = |path: &str| Path::new(path).ends_with(file);
        let frame = self.stack().iter().rfind(|frame| frame["file"].as_str().is_some_and(is_in));
        frame.unwrap_or_else(|| panic!("no frame in {file}: {:#}", self.0))
    }

    #[track_caller]
    pub fn number(self, field: &str) -> f64 {
        self.0[field].as_f64().unwrap()
    }
}

impl Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Deref for Finding<'_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.0
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Lines of `outer;...;inner BYTES`.
#[derive(Debug)]
pub struct Folded(pub String);

impl Folded {
    /// The frames and bytes of the stacks that hold all of `functions`, in that order from the
    /// outside in. A name matches a whole frame, or its start up to a space or a bracket.
    pub fn stacks(&self, functions: &[&str]) -> Vec<(Vec<&str>, i64)> {
        let is_named = |frame: &str, name: &str| {
            frame
                .strip_prefix(name)
                .is_some_and(|end| end.is_empty() || end.starts_with([' ', '(']))
        };
        let lines = self.0.lines().map(|line| line.rsplit_once(' ').unwrap());
        let wanted = lines.filter(|(stack, _)| {
            let mut frames = stack.split(';');
            functions.iter().all(|name| frames.any(|frame| is_named(frame, name)))
        });
        wanted.map(|(stack, bytes)| (stack.split(';').collect(), bytes.parse().unwrap())).collect()
    }

    /// The bytes of those stacks together.
    pub fn bytes(&self, functions: &[&str]) -> i64 {
        self.stacks(functions).iter().map(|(_, bytes)| bytes).sum()
    }
}
