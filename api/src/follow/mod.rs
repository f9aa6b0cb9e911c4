//! Following a run until it ends. The bus says quickly what has happened, and the database surely.

mod creator;
mod family;
mod news;
mod place;
mod poller;
mod update;
mod wait;
mod watch;

pub(crate) use self::{
    creator::{Admitted, Tether},
    family::Watched,
    place::start,
    poller::Poller,
    update::{Update, Updates},
    wait::Until,
};
