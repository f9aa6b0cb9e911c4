//! Streams. A [`Narrator`] says what each item of a run means, and either protocol puts that in its own words.

mod events;
mod modes;
mod narrator;

use longrun_core::log::Scope;

pub use self::{
    events::{EventWriter, Filter},
    modes::{ModeWriter, Modes, Part},
    narrator::{Narrator, Told},
};

/// The node that a scope is, or for an item of a map its number.
pub(crate) fn node_of(scope: &Scope) -> Option<&str> {
    scope.0.rsplit('/').next()?.split(':').next().filter(|name| !name.is_empty())
}
