//! Borrowing the terminal, and giving it back whatever happens.

use std::fs::File;
use std::io::{self, IsTerminal, Stdout};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossterm::event::{self, Event};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal, layout::Size};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

/// Whether the terminal is in raw mode, on the alternate screen.
static BORROWED: AtomicBool = AtomicBool::new(false);

/// The terminal in full-screen mode, until this is dropped or any thread panics.
pub struct Screen {
    terminal: Terminal<CrosstermBackend<Output>>,
    /// What crossterm reads: standard input, or else the controlling terminal.
    input: OwnedFd,
    size: Size,
    /// Whether crossterm may hold more events from its last read.
    unread: bool,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        if !io::stdout().is_terminal() {
            return Err(io::Error::other("standard output is not a terminal"));
        }
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let stdin = io::stdin();
        let input = match stdin.is_terminal() {
            true => stdin.as_fd().try_clone_to_owned()?,
            false => File::open("/dev/tty")?.into(),
        };
        let terminal = Terminal::new(CrosstermBackend::new(Output(io::stdout())))?;
        let screen = Self { size: terminal.size()?, terminal, input, unread: false };
        terminal::enable_raw_mode()?;
        BORROWED.store(true, Ordering::SeqCst);
        never_block_on(&screen.input)?;
        execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
        Ok(screen)
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(paint).map(drop)
    }

    /// Makes the next frame repaint every cell.
    pub fn clear(&mut self) -> io::Result<()> {
        // `Terminal::clear` would ask the terminal for its cursor and wait for the answer.
        self.terminal.resize(self.size.into())
    }

    pub fn next_event(&mut self, timeout: Duration) -> io::Result<Option<Event>> {
        if !BORROWED.load(Ordering::SeqCst) {
            return Err(io::Error::other("the screen closed because a thread panicked"));
        }
        if hung_up() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let size = self.terminal.size()?;
        if std::mem::replace(&mut self.size, size) != size {
            return Ok(Some(Event::Resize(size.width, size.height)));
        }
        // crossterm spins through the last millisecond of every wait, so idle time is spent here.
        if !self.unread {
            let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
            match poll(&mut [PollFd::new(&self.input, PollFlags::IN)], Some(&timeout)) {
                Ok(0) | Err(rustix::io::Errno::INTR) => return Ok(None),
                ready => ready?,
            };
        }
        self.unread = event::poll(timeout)?;
        self.unread.then(event::read).transpose()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Standard output while the terminal is borrowed, and a sink afterwards.
///
/// So half a frame cannot land on a panic's message. And ratatui's destructor cannot fail on a dead
/// terminal, which it would report with `eprintln!`, which would panic.
struct Output(Stdout);

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut out = self.0.lock();
        if BORROWED.load(Ordering::SeqCst) { out.write(bytes) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        if BORROWED.load(Ordering::SeqCst) { self.0.flush() } else { Ok(()) }
    }
}

fn restore() {
    let mut out = io::stdout().lock();
    if BORROWED.swap(false, Ordering::SeqCst) {
        // These fail only when there is no terminal left to restore.
        let _ = execute!(out, crossterm::style::ResetColor, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

/// Given half an escape sequence (Alt-[, say), crossterm reads again without regard to its timeout.
/// This makes that read return at once. Leaving raw mode undoes it.
fn never_block_on(input: &OwnedFd) -> io::Result<()> {
    let mut settings = tcgetattr(input)?;
    settings.special_codes[SpecialCodeIndex::VMIN] = 0;
    settings.special_codes[SpecialCodeIndex::VTIME] = 0;
    Ok(tcsetattr(input, OptionalActions::Now, &settings)?)
}

/// Whether the terminal has gone, as when its window is closed or its connection drops.
pub fn hung_up() -> bool {
    let out = io::stdout();
    let mut watched = [PollFd::new(&out, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
