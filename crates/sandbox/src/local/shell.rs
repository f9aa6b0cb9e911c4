//! `bash`: a command is watched until it ends or breaks a limit, and none of its processes outlives it.

use std::{
    fs,
    io::{self, PipeReader, Read},
    os::unix::process::ExitStatusExt,
    process::{Child, ExitStatus},
    time::{Duration, Instant},
};

use longrun_core::{invalid::quote, limits};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, kill_process, kill_process_group},
};
use serde::Deserialize;

use super::{
    capture::Capture,
    disk,
    job::{Fault, Work},
    line::cut,
    scan,
};
use crate::wire::{Outcome, report};

pub(crate) const COMMAND_SECONDS: u64 = 120;
const SETUP: Duration = Duration::from_secs(900);
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
const MEMORY_EVERY: Duration = Duration::from_millis(100);
const DISK_EVERY: Duration = Duration::from_millis(500);
const UNDONE: &str = "None of its changes to files was kept";

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout: Option<f64>,
}

/// Stops all of a command's processes when it is dropped, and waits until they are gone.
struct Running {
    child: Child,
    is_confined: bool,
}

pub(super) fn bash(work: &mut Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { command, timeout } = work.arguments()?;
    if command.len() > limits::COMMAND_BYTES || command.contains('\0') {
        return Err(format!(
            "A command has at most {} bytes, and no NUL; put a longer script in a file.",
            limits::COMMAND_BYTES
        )
        .into());
    }
    if work.job.read_only && !work.jail.is_confined() {
        return Err("The command was not run: this sandbox is unconfined, and cannot keep it from writing."
            .to_owned()
            .into());
    }
    work.copy.let_stamps_age()?;
    work.copy.revision = None;
    let mut text = String::new();
    if !work.copy.is_set_up && !work.job.setup.is_empty() {
        let (status, output) = run(work, &work.job.setup, SETUP, "The set-up command")?;
        if !status.success() {
            text = format!("[The set-up command failed with {}: {}]\n", describe(status), tail(&output));
        }
    }
    work.copy.is_set_up = true;
    let time =
        Duration::try_from_secs_f64(timeout.unwrap_or(COMMAND_SECONDS as f64)).unwrap_or(limits::DURATION);
    let (status, output) = run(work, &command, time, "The command")?;
    text += &output;
    if !status.success() {
        text = remark(text, &format!("It ended with {}.", describe(status)));
    }
    let (changes, dropped) = match scan::take_stock(work.copy, &work.jail.profile) {
        Err(Fault::Refused(why)) => return Err(remark(text, &format!("{UNDONE}: {why}")).into()),
        stock => stock?,
    };
    work.finish(changes);
    if let Some(first) = dropped.first() {
        let count = dropped.len();
        let why = "only files, folders and links are kept, and only with a path in UTF-8 of up to 1024 bytes";
        text = remark(text, &format!("Deleted {} ({count} in all): {why}.", quote(first)));
    }
    Ok(Outcome {
        is_error: !status.success(),
        ..Outcome::text(if text.is_empty() { "[No output.]".into() } else { text })
    })
}

/// `who` names it for the model.
fn run(work: &Work<'_>, command: &str, time: Duration, who: &str) -> Result<(ExitStatus, String), Fault> {
    let (mut pipe, writer) = io::pipe()?;
    let time = time.min(work.deadline.saturating_duration_since(Instant::now()));
    let child = work
        .jail
        .command(work.copy, command, work.job.read_only)
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let mut running = Running { child, is_confined: work.jail.is_confined() };
    let (mut capture, profile, began) = (Capture::new(), &work.jail.profile, Instant::now());
    let (mut next_memory, mut next_disk) = (began + MEMORY_EVERY, began + DISK_EVERY);
    let is_over = || work.line.is_cut() || began.elapsed() >= time;
    let broken = loop {
        if !read_some(&mut pipe, &mut capture, &TICK)? {
            // The pipe ends a moment before the process can be waited for.
            std::thread::sleep(Duration::from_micros(200));
        }
        if let Some(status) = running.child.try_wait()? {
            drop(running);
            // One that has left an unconfined command's group could write for ever.
            for _ in 0..32 {
                read_some(&mut pipe, &mut capture, &Timespec::default())?;
            }
            return Ok((status, capture.into_text()));
        }
        capture.piece().into_iter().for_each(|text| work.line.offer(report::Kind::Output(text)));
        let now = Instant::now();
        if work.line.is_cut() {
            return Err(cut().into());
        } else if is_over() {
            break format!(
                "its time of {}",
                humantime::format_duration(Duration::from_millis(time.as_millis() as u64))
            );
        } else if now >= next_memory {
            if running.holds_over(profile.memory.0) {
                break format!("its {} of memory", profile.memory);
            }
            next_memory = Instant::now() + MEMORY_EVERY.max(now.elapsed() * 2);
        } else if now >= next_disk {
            let room = work.copy.room(profile);
            if disk::measure(&work.copy.root).take_while(|_| !is_over()).any(|total| total > room) {
                break format!("its {} of disk", profile.disk);
            }
            next_disk = Instant::now() + DISK_EVERY.max(now.elapsed() * 10);
        }
    };
    drop(running);
    Err(remark(capture.into_text(), &format!("{who} was stopped, having used up {broken}. {UNDONE}.")).into())
}

/// Says whether the pipe is still open.
fn read_some(pipe: &mut PipeReader, capture: &mut Capture, patience: &Timespec) -> io::Result<bool> {
    if poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(patience)).unwrap_or(0) == 0 {
        return Ok(true);
    }
    let mut buffer = [0; 64 << 10];
    let count = pipe.read(&mut buffer)?;
    capture.push(&buffer[..count]);
    Ok(count > 0)
}

impl Running {
    /// Of what all its processes hold that is backed by no file. Each alone is also held to the limit by the kernel.
    fn holds_over(&self, limit: u64) -> bool {
        let (mut unread, mut processes) = (vec![self.child.id()], Vec::new());
        while let Some(process) = unread.pop() {
            processes.push(process);
            unread.extend(children(process));
        }
        let resident = |process: u32| held(process, "status", ["RssAnon:", "RssShmem:"]);
        // That counts a page once for each process that shares it. This does not, but is slow and may be refused.
        let shared_out = |process| {
            held(process, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]).or_else(|| resident(process))
        };
        processes.iter().copied().filter_map(resident).sum::<u64>() > limit
            && processes.into_iter().filter_map(shared_out).sum::<u64>() > limit
    }
}

/// The sum in bytes of these lines of one of a process's files.
fn held(process: u32, file: &str, keys: [&str; 2]) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{process}/{file}")).ok()?;
    let kib = |key| {
        text.lines()
            .find_map(|line| line.strip_prefix(key))?
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()
            .ok()
    };
    keys.into_iter().map(|key| Some(kib(key)? * 1024)).sum()
}

impl Drop for Running {
    fn drop(&mut self) {
        let id = self.child.id();
        let pid = |id: u32| Pid::from_raw(id.try_into().ok()?);
        if !self.is_confined {
            let _ = pid(id).map(|group| kill_process_group(group, Signal::KILL));
        }
        // Killing bubblewrap's child, and not bubblewrap, makes the wait last until the whole namespace is empty.
        let began = Instant::now();
        while self.is_confined && matches!(self.child.try_wait(), Ok(None)) {
            let killed = children(id)
                .filter_map(pid)
                .filter(|first| kill_process(*first, Signal::KILL).is_ok())
                .count();
            // A kernel may not list children. They then die with their parent, a moment later.
            if killed == 0 && began.elapsed() > Duration::from_secs(1) {
                drop(self.child.kill());
                std::thread::sleep(Duration::from_millis(200));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        drop(self.child.wait());
    }
}

fn children(process: u32) -> impl Iterator<Item = u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| Vec::from_iter(list.split_whitespace().filter_map(|id| id.parse().ok())))
}

fn describe(status: ExitStatus) -> String {
    status.code().map_or_else(
        || format!("signal {}", status.signal().unwrap_or_default()),
        |code| format!("exit status {code}"),
    )
}

fn tail(output: &str) -> &str {
    output[output.ceil_char_boundary(output.len().saturating_sub(2000))..].trim()
}

fn remark(text: String, remark: &str) -> String {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("{text}{end}[{remark}]")
}
