//! `helm/longrun`, through the real Helm, on a real Kubernetes API server, with the real binary.

mod admission;
mod docs;
mod hooks;
mod logins;
mod nodes;
mod objects;
mod rig;
mod sandbox;
mod trial;
mod values;
