//! The routes that LangGraph's clients call.

mod clients;
mod stagehand;

use super::support::*;
