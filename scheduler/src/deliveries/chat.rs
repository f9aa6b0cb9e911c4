//! Tells a channel's conversation of a run, in as many messages as its service needs.

use std::time::Duration;

use longrun_channels::{Channel, News, Outgoing};
use longrun_egress::webhook::Setback;
use longrun_store::{Delivery, PartRecorded, RunRecord, Store, StoreError};

/// How long a delivery lets an earlier one of its conversation go first, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(60);
const TURN_PAUSE: Duration = Duration::from_millis(250);

pub(super) async fn tell(
    store: &Store,
    channel: &Channel,
    delivery: &Delivery,
    run: &RunRecord,
    lease: Duration,
) -> Result<Result<(), Setback>, StoreError> {
    // An imported run can name any channel.
    let Some(to) = run.spec.reply_to.as_ref().filter(|_| channel.tenant == delivery.tenant) else {
        return Ok(Err(Setback::lasting("its channel is not this tenant's")));
    };
    if delivery.parts == 0 && store.is_behind_another(delivery, PATIENCE).await? {
        return Ok(Err(Setback::wait("it waited for an earlier message of its conversation", TURN_PAUSE)));
    }
    let news = match (&delivery.request, &run.outcome) {
        (Some((asker, request)), _) => {
            let open = store.requests_of(&delivery.tenant, run.id).await?;
            if !open.iter().any(|it| it.run == *asker && it.open.request.id == request.id) {
                return Ok(Ok(()));
            }
            News::of_request(run.id, *asker, request)
        }
        (None, Some(outcome)) if delivery.event.is_terminal() => News::of_ending(outcome),
        (None, _) => return Ok(Err(Setback::lasting("its request cannot be read"))),
    };
    let parts = channel.service.write(&Outgoing { address: &to.address, run: run.id, news });
    let id = delivery.id.to_string();
    for (index, part) in parts.iter().enumerate().skip(delivery.parts) {
        if let Err(setback) = channel.service.send(&id, part).await {
            return Ok(Err(setback));
        }
        if index + 1 < parts.len()
            && store.record_parts(delivery, index + 1, lease).await? == PartRecorded::Overtaken
        {
            return Ok(Err("another attempt has taken over".to_owned().into()));
        }
    }
    Ok(Ok(()))
}
