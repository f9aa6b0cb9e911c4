//! The `profile` and `plugins` of an agent file, and what the two come to.

use std::{fmt, marker::PhantomData, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Guardrails, definition::check_model};
use crate::{invalid::Invalid, is_default, limits, memory::Namespace};

/// A named set of plugins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Profile {
    #[default]
    React,
    Deep,
}

/// `false`, `true`, or a map of settings, which also switches it on.
#[derive(Clone, Debug, PartialEq)]
pub enum Switch<T> {
    Off,
    On(T),
}

macro_rules! plugins {
    ($($name:ident: $settings:ty, in $profiles:expr;)*) => {
        /// What a file says of each plugin. The profile decides the rest.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Plugins {
            $(#[serde(skip_serializing_if = "is_default")] pub $name: Option<Switch<$settings>>,)*
        }

        /// The settings of each plugin that is on.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Abilities {
            $(pub $name: Option<$settings>,)*
        }

        impl Plugins {
            /// These, with what they leave unsaid taken from `base`.
            #[must_use]
            pub fn over(&self, base: &Self) -> Self {
                Self { $($name: self.$name.clone().or_else(|| base.$name.clone()),)* }
            }

            pub(super) fn resolve(&self, profile: Profile) -> Abilities {
                Abilities {$(
                    $name: match &self.$name {
                        Some(Switch::On(settings)) => Some(settings.clone()),
                        Some(Switch::Off) => None,
                        None => $profiles.contains(&profile).then(<$settings>::default),
                    },
                )*}
            }
        }
    };
}

plugins! {
    task_loop: TaskLoop, in [Profile::Deep];
    todos: Todos, in [Profile::Deep];
    subagents: Subagents, in [Profile::React, Profile::Deep];
    compaction: Compaction, in [Profile::Deep];
    large_output: LargeOutput, in [Profile::Deep];
    tool_search: ToolSearch, in [Profile::Deep];
    loop_detection: LoopDetection, in [Profile::Deep];
    title: Title, in [Profile::Deep];
    evolution: Evolution, in [Profile::React, Profile::Deep];
    memory: Memory, in [];
    fallback: Fallback, in [];
    guardrails: Guardrails, in [];
}

macro_rules! settings {
    ($($name:ident { $($(#[$attribute:meta])* $key:ident: $type:ty = $default:expr,)* })*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    )*};
}

settings! {
    TaskLoop {
        /// By default the thread's `goal`, or else the run's input.
        #[serde(skip_serializing_if = "is_default")]
        goal: Option<String> = None,
        /// Whether a model judges each round. Without it, the todo list alone does.
        judge: bool = true,
        #[serde(skip_serializing_if = "is_default")]
        model: Option<String> = None,
        max_rounds: u32 = 10,
        max_stalled_rounds: u32 = 2,
        #[serde(skip_serializing_if = "is_default", with = "humantime_serde")]
        max_time: Option<Duration> = None,
        #[serde(skip_serializing_if = "is_default")]
        max_total_tokens: Option<u64> = None,
    }
    Todos {}
    Subagents {
        max_depth: u32 = 3,
        max_children: u32 = 32,
        max_parallel: u32 = 8,
        /// Whether a child begins with this thread's files, and hands its changes back.
        share_files: bool = false,
    }
    Compaction {
        /// In tokens. By default the operator's figure for the model.
        #[serde(skip_serializing_if = "is_default")]
        window: Option<u64> = None,
        /// The share of the window at which it starts.
        threshold: f64 = 0.8,
        /// The share of the window that stays word for word.
        keep: f64 = 0.25,
        #[serde(skip_serializing_if = "is_default")]
        model: Option<String> = None,
    }
    LargeOutput {
        max_bytes: usize = 16 * 1024,
    }
    ToolSearch {
        /// With more tools than this, those selected by `*` are found by search.
        threshold: usize = 30,
        results: usize = 8,
    }
    LoopDetection {
        warn_after: usize = 3,
        stop_after: usize = 5,
    }
    Title {
        #[serde(skip_serializing_if = "is_default")]
        model: Option<String> = None,
    }
    Memory {
        namespace: Namespace = Namespace::usual(),
        /// Whether the agent gets all three tools, or only those that it lists.
        tools: bool = true,
        /// Items that a run starts with for matching its input, and for being the latest.
        recall: usize = 5,
        recent: usize = 0,
        extract: bool = false,
        /// The one that extracts.
        #[serde(skip_serializing_if = "is_default")]
        model: Option<String> = None,
    }
    Evolution {
        hints: usize = 3,
        /// Successes before a sequence is offered.
        min_runs: u32 = 2,
    }
    Fallback {
        models: Vec<String> = Vec::new(),
        /// Passing failures of one model before the next is tried.
        after: u32 = 2,
    }
}

impl Abilities {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        let at = |key: &str| format!("plugins.{key}");
        let within = |key, value: f64, low: f64, high: f64| match (low..=high).contains(&value) {
            true => Ok(()),
            false => Err(Invalid::new(at(key), format!("must be between {low} and {high}"))),
        };
        let model = |key, name: Option<&String>| {
            name.map_or(Ok(()), |name| check_model(name)).map_err(|problem| Invalid::new(at(key), problem))
        };
        if let Some(it) = &self.task_loop {
            within("task_loop.max_rounds", it.max_rounds.into(), 1.0, 10_000.0)?;
            within("task_loop.max_stalled_rounds", it.max_stalled_rounds.into(), 1.0, 10_000.0)?;
            it.max_time.map_or(Ok(()), |time| limits::check_duration(&at("task_loop.max_time"), time))?;
            model("task_loop.model", it.model.as_ref())?;
        }
        if let Some(it) = &self.subagents {
            within("subagents.max_depth", it.max_depth.into(), 1.0, 8.0)?;
            within("subagents.max_children", it.max_children.into(), 1.0, 1000.0)?;
            within("subagents.max_parallel", it.max_parallel.into(), 1.0, 64.0)?;
        }
        if let Some(it) = &self.compaction {
            it.window.map_or(Ok(()), |window| within("compaction.window", window as f64, 256.0, 1e8))?;
            within("compaction.threshold", it.threshold, 0.1, 1.0)?;
            within("compaction.keep", it.keep, 0.0, it.threshold * 0.75)?;
            model("compaction.model", it.model.as_ref())?;
        }
        if let Some(it) = &self.large_output {
            within("large_output.max_bytes", it.max_bytes as f64, 1024.0, limits::TOOL_RESULT_BYTES as f64)?;
        }
        if let Some(it) = &self.tool_search {
            within("tool_search.results", it.results as f64, 1.0, 100.0)?;
        }
        if let Some(it) = &self.loop_detection {
            within("loop_detection.stop_after", it.stop_after as f64, 2.0, 20.0)?;
            within("loop_detection.warn_after", it.warn_after as f64, 2.0, 20.0)?;
        }
        if let Some(it) = &self.memory {
            it.namespace.check_whole(&at("memory.namespace"))?;
            within("memory.recall", it.recall as f64, 0.0, limits::RECALLED as f64)?;
            within("memory.recent", it.recent as f64, 0.0, limits::RECALLED as f64)?;
            model("memory.model", it.model.as_ref())?;
        }
        if let Some(it) = &self.evolution {
            within("evolution.hints", it.hints as f64, 1.0, 20.0)?;
        }
        if let Some(it) = &self.fallback {
            if !(1..=8).contains(&it.models.len()) {
                return Err(Invalid::new(at("fallback.models"), "must list 1 to 8 models"));
            }
            within("fallback.after", it.after.into(), 1.0, 8.0)?;
            it.models.iter().try_for_each(|name| model("fallback.models", Some(name)))?;
        }
        model("title.model", self.title.as_ref().and_then(|title| title.model.as_ref()))
    }
}

impl<T: Serialize> Serialize for Switch<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Off => serializer.serialize_bool(false),
            Self::On(settings) => settings.serialize(serializer),
        }
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FlagOrMap<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Default> de::Visitor<'de> for FlagOrMap<T> {
            type Value = Switch<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("`true`, `false`, or a map of settings")
            }

            fn visit_bool<E: de::Error>(self, on: bool) -> Result<Switch<T>, E> {
                Ok(if on { Switch::On(T::default()) } else { Switch::Off })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Switch<T>, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map)).map(Switch::On)
            }
        }

        deserializer.deserialize_any(FlagOrMap(PhantomData))
    }
}
