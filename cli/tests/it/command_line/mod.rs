//! The real binary, against a scripted model.

mod access;
mod agents;
mod authoring;
mod chat;
mod control;
mod doctor;
mod example;
mod files;
pub mod home;
mod memory;
mod operations;
pub mod process;
mod readme;
mod recovery;
mod retention;
mod roles;
mod run;
mod sandbox;
mod schedules;
mod schemas;
mod skills;
mod teams;
mod terminal;
mod threads;
mod tls;
