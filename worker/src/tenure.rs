//! A worker's life under one lease: it renews that, obeys orders, and listens for letters while it claims.

use std::{sync::Arc, time::Duration};

use longrun_core::id::WorkerId;
use longrun_store::{Lease, Orders};
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Worker,
    claimer::Claimer,
    held::Held,
    lease::{self, Validity},
};

/// Letters are polled for, not pushed, so that a cancel is as quick with Redis gone as with it there.
const MAIL_POLL: Duration = Duration::from_millis(75);

/// What the runs of one lease share.
pub(crate) struct Tenure {
    pub worker: Arc<Worker>,
    pub validity: Validity,
    pub shutdown: CancellationToken,
    pub orders: watch::Sender<Orders>,
    pub held: Held,
    pub id: WorkerId,
}

/// Returns its last orders when the lease is lost, or after shutdown.
pub(crate) async fn serve(
    worker: &Arc<Worker>,
    mut lease: Lease,
    drained: bool,
    shutdown: &CancellationToken,
) -> Orders {
    let (renewed, validity) = Validity::channel();
    let id = lease.id();
    let orders = watch::Sender::new(Orders { drain: drained, ..Orders::default() });
    let tenure = Arc::new(Tenure {
        worker: Arc::clone(worker),
        validity,
        shutdown: shutdown.clone(),
        orders,
        held: Held::default(),
        id,
    });
    tracing::info!(worker = %id, slots = worker.settings.slots, "took a lease");
    let mut claimer = Claimer::new(Arc::clone(&tenure));
    tokio::select! {
        biased;
        () = lease::keep(&mut lease, &worker.settings, &renewed, |orders| tenure.obey(orders)) => {
            tracing::warn!(worker = %id, runs = tenure.held.count(), "lost the lease, and dropped its runs");
            return tenure.orders.borrow().clone();
        }
        () = tenure.carry_mail() => {}
        () = claimer.work() => {}
    }
    claimer.abort_tasks();
    match lease.surrender().await {
        Ok(()) => claimer.announce(),
        Err(error) => tracing::warn!(%error, "cannot give up the lease; a scheduler will recover its runs"),
    }
    tenure.orders.borrow().clone()
}

impl Tenure {
    /// For a shutdown, or by an operator's order.
    pub fn is_draining(&self) -> bool {
        self.shutdown.is_cancelled() || self.orders.borrow().drain
    }

    pub async fn until_draining(&self, draining: bool) {
        let mut orders = self.orders.subscribe();
        while self.is_draining() != draining {
            tokio::select! {
                _ = orders.changed() => {}
                () = self.shutdown.cancelled(), if draining => {}
            }
        }
    }

    fn obey(&self, orders: &Orders) {
        match (self.orders.borrow().drain, orders.drain) {
            (false, true) => tracing::info!(worker = %self.id, "draining, as an operator has asked"),
            (true, false) => tracing::info!(worker = %self.id, "the drain is taken back"),
            _ => {}
        }
        if *self.orders.borrow() != *orders {
            self.orders.send_replace(orders.clone());
        }
    }

    async fn carry_mail(&self) {
        loop {
            sleep(MAIL_POLL).await;
            if self.held.count() > 0 {
                let mail = self.worker.control.store().mail(self.id).await;
                mail.unwrap_or_default().into_iter().for_each(|(run, letter)| self.held.deliver(run, letter));
            }
        }
    }
}
