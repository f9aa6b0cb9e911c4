use futures::stream::BoxStream;
use longrun_core::{
    id::{RunId, Seq},
    log::Event,
    watch::Item,
};
use longrun_proto::v1::{self, run_update::Kind};
use tonic::Status;

use crate::convert::event;

/// Each with the cursor that resumes after it. They end after the run's end or after an error, and never otherwise.
pub(crate) type Updates = BoxStream<'static, Result<(Update, String), Status>>;

/// One item of a run's stream, before any protocol has shaped it.
pub(crate) enum Update {
    Own(Item),
    Waiting(Box<v1::Run>),
    Ended(Box<v1::Run>),
    /// `request` is the one that waits for the child.
    Child {
        run: RunId,
        request: Seq,
        update: Box<Update>,
    },
}

impl Update {
    pub fn for_grpc((update, cursor): (Self, String)) -> v1::RunUpdate {
        let kind = match update {
            Self::Own(item) => event::item(item),
            Self::Waiting(run) => Kind::Waiting(*run),
            Self::Ended(run) => Kind::Ended(*run),
            Self::Child { run, update, .. } => {
                let update = Some(Box::new(Self::for_grpc((*update, String::new()))));
                Kind::Child(Box::new(v1::ChildUpdate { run_id: run.to_string(), update }))
            }
        };
        v1::RunUpdate { cursor, kind: Some(kind) }
    }

    pub(super) fn event(&self) -> Option<&Event> {
        if let Self::Own(Item::Event(entry)) = self { Some(&entry.event) } else { None }
    }

    /// Whether it says that the run or a descendant waits for an answer.
    pub(super) fn asks(&self) -> bool {
        match self {
            Self::Child { update, .. } => update.asks(),
            Self::Waiting(run) => run.needs_answer(),
            Self::Own(_) | Self::Ended(_) => false,
        }
    }
}
