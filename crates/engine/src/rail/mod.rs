//! Rails: policy that is mounted on the loop without being part of it.

mod decision;
mod firing;
mod moment;
mod point;

use async_trait::async_trait;

pub use self::{
    decision::{Decision, Rewrite},
    firing::{Matter, Ruling},
    moment::{Interrupted, Moment, Subject, Upcoming},
    point::{Layer, Point},
};
pub use crate::aside::Question;
use crate::{plugin::Failure, tool::RunInfo};

/// Watches or guards runs. After a crash or a hand-over a point may fire again, even if its decision was
/// logged. A rail keeps its state in the log.
#[async_trait]
pub trait Rail: Send + Sync {
    /// Shown when it denies something, and the key of what it remembers.
    fn name(&self) -> &str;

    /// Where it is mounted.
    fn points(&self) -> &[Point];

    /// Rails of a higher priority decide first, and those of one priority in the order they were added.
    fn priority(&self) -> i32 {
        0
    }

    /// Whether it is mounted for this run at all.
    fn applies_to(&self, _run: &RunInfo) -> bool {
        true
    }

    /// Whether it may wait for anything but [`Moment::ask`]. If so, results are committed before it is
    /// called, which costs a commit. If not, its decision is committed together with them.
    fn waits(&self) -> bool {
        true
    }

    /// Whether a run that goes on from a checkpoint without new input starts with what the rail remembered there.
    #[doc(hidden)]
    fn outlasts_retry(&self) -> bool {
        false
    }

    /// Whether it may keep something in a tool's result from the run's watchers.
    #[doc(hidden)]
    fn screens_results(&self) -> bool {
        self.points().contains(&Point::AfterToolCall)
    }

    /// An error denies.
    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure>;
}
