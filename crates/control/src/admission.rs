//! Admitting a run: every check that can be made before it is queued.

use std::{collections::BTreeMap, sync::Arc};

use longrun_core::{
    agent::{Agent, AgentRef, Pinned, Selector, VARIANT},
    id::{IdempotencyKey, RunId, TenantId, ThreadId, UserId, Version},
    invalid::{Invalid, quote},
    limits::{self, Metadata},
    prompt::Digest,
    run::{BusyPolicy, RunSpec},
    secrets::Secrets,
    skill::SkillPins,
    time::Timestamp,
    trace::TraceContext,
};
use longrun_store::{Admission, Admitted, Idempotency, RunRecord};
use longrun_telemetry::Admitting;

use crate::{Conflict, Control, ControlError, Seize, error::OPTIMISTIC_TRIES};

/// A run as a caller asks for it.
#[derive(Clone, Debug)]
pub struct NewRun {
    /// Chosen beforehand, so that the caller can listen for the run before it exists.
    pub id: RunId,
    pub agent: AgentRef,
    pub thread: Option<ThreadId>,
    pub user: Option<UserId>,
    pub metadata: Metadata,
    pub spec: Arc<RunSpec>,
    pub idempotency_key: Option<IdempotencyKey>,
    pub on_busy: BusyPolicy,
    pub start_at: Option<Timestamp>,
    /// Whether the caller is `user`, and so may use no thread but their own.
    pub confined: bool,
    pub secrets: Secrets,
    /// The caller's. It is no part of what makes two requests the same.
    pub trace: Option<Box<TraceContext>>,
}

/// An agent's version, with those of all that it refers to.
pub(crate) struct Target {
    pub pinned: Pinned,
    agent: Arc<Agent>,
    /// The variant by whose name it was asked for.
    variant: Option<Arc<Agent>>,
    pins: BTreeMap<String, Version>,
    skills: SkillPins,
}

impl Target {
    /// The run with what its agent adds to it, if that is anything.
    fn complete(&self, new: &NewRun) -> Result<Option<Box<NewRun>>, Invalid> {
        if self.variant.is_none() && self.agent.definition.context.is_empty() {
            return Ok(None);
        }
        let mut new = Box::new(new.clone());
        let defaults = [&self.agent].into_iter().chain(&self.variant).map(|agent| &agent.definition.context);
        let context = defaults.chain([&new.spec.context]).flat_map(Clone::clone).collect();
        Arc::make_mut(&mut new.spec).context = context;
        if let Some(variant) = &self.variant {
            new.agent =
                AgentRef { name: self.pinned.name.clone(), selector: Selector::Version(self.pinned.version) };
            new.metadata.insert(VARIANT.into(), variant.definition.name.to_string());
        }
        new.check().map(|()| Some(new))
    }
}

impl NewRun {
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        self.spec.check()?;
        limits::check_metadata(&self.metadata)?;
        if self.start_at.is_some() && self.on_busy != BusyPolicy::Enqueue {
            return Err(Invalid::new("on_busy", "a run with a start time can only be enqueued"));
        }
        if self.start_at > Some(Timestamp::now().plus(limits::DURATION)) {
            return Err(Invalid::new("start_time", "is more than ten years away"));
        }
        if self.spec.compact && self.thread.is_none() {
            return Err(Invalid::new("compact", "needs the thread_id of the thread to compact"));
        }
        if self.spec.from.is_some() && self.thread.is_none() {
            return Err(Invalid::new("checkpoint", "needs the thread_id that it belongs to"));
        }
        Ok(())
    }

    fn idempotency(&self) -> Option<Idempotency> {
        let key = self.idempotency_key.clone()?;
        let Self { agent, thread, user, metadata, spec, on_busy, start_at, .. } = self;
        let request =
            serde_json::to_vec(&(agent.to_string(), thread, user, metadata, spec, on_busy, start_at));
        Some(Idempotency { key, fingerprint: Digest::of(&request.unwrap_or_default()) })
    }
}

impl Control {
    /// Returns the new run, or the earlier one if this is a repeat under the same idempotency key.
    pub async fn admit(&self, tenant: &TenantId, mut new: NewRun) -> Result<RunRecord, ControlError> {
        let admitting = Admitting::start(new.trace.as_deref());
        new.trace = admitting.context();
        let admitted = self.admit_once(tenant, &new).await;
        admitting
            .end(tenant, admitted.as_ref().map(|run| run.id).map_err(|error| (error.kind(), error as _)));
        admitted
    }

    async fn admit_once(&self, tenant: &TenantId, new: &NewRun) -> Result<RunRecord, ControlError> {
        new.check()?;
        let idempotency = new.idempotency();
        let admitted = match (self.try_admit(tenant, new, idempotency.as_ref()).await, &idempotency) {
            (Err(error @ ControlError::Store(_)), _) | (Err(error), None) => return Err(error),
            // A repeat gets its run, even if the same request would be refused today.
            (Err(refusal), Some(idempotency)) => {
                self.store().repeat(tenant, idempotency).await?.ok_or(refusal)?
            }
            (Ok(admitted), _) => admitted,
        };
        match admitted {
            Admitted::New { run, superseded } => {
                if run.base.is_some() {
                    self.bus().announce(&run.spec.queue.clone().unwrap_or_default());
                }
                for old in superseded {
                    // The run is admitted whatever happens here, and the scheduler stops what is left.
                    if let Err(error) = Box::pin(self.settle(tenant, old, Seize::IfOwnerless)).await {
                        tracing::warn!(run_id = %old, %error, "a superseded run is left for the scheduler to stop");
                    }
                }
                Ok(*run)
            }
            Admitted::Repeat(run) => self.run(tenant, run).await,
            Admitted::KeyReused(run) => {
                let key = quote(new.idempotency_key.as_ref().map_or("", IdempotencyKey::as_str));
                let message = format!(
                    "the idempotency key {key} was used for another request (run {run}); choose a new key"
                );
                Err(ControlError::conflict(Conflict::KeyReused, message))
            }
            Admitted::Busy(run) => Err(ControlError::thread_busy(run)),
            Admitted::MovedOn => Err(crate::retry::moved_on()),
            Admitted::OtherUser => Err(ControlError::other_user()),
            Admitted::AgentChanged => Err(ControlError::contended("the agent")),
            Admitted::QueueFull(limit) => Err(crate::backlog::full(limit.into(), true)),
        }
    }

    async fn try_admit(
        &self,
        tenant: &TenantId,
        new: &NewRun,
        idempotency: Option<&Idempotency>,
    ) -> Result<Admitted, ControlError> {
        if let (Some(checkpoint), Some(thread)) = (new.spec.from, &new.thread) {
            Box::pin(self.check_restart(tenant, thread, checkpoint, &new.spec)).await?;
        }

        let with_sizes;
        let new = match new.spec.files.is_empty() {
            true => new,
            false => {
                let spec = Box::pin(self.find_uploads(tenant, new.thread.as_ref(), &new.spec)).await?;
                with_sizes = Box::new(NewRun { spec: Arc::new(spec), ..new.clone() });
                &*with_sizes
            }
        };

        let mut guess = self.guess_version(tenant, &new.agent);
        for _ in 0..OPTIMISTIC_TRIES {
            let guessed = guess.is_some();
            let version = match guess.take() {
                Some(version) => version,
                None => self.select_version(tenant, &new.agent).await?,
            };
            match self.admit_as(tenant, new, (version, guessed), idempotency).await {
                Ok(Admitted::AgentChanged) => {}
                // A newer version may take what the guessed one refuses.
                Err(
                    ControlError::Invalid(_)
                    | ControlError::Conflict { kind: Conflict::NotGranted | Conflict::Forbidden, .. },
                ) if guessed => {}
                result => return result,
            }
        }
        Ok(Admitted::AgentChanged)
    }

    async fn admit_as(
        &self,
        tenant: &TenantId,
        new: &NewRun,
        (pinned, is_guessed): (Pinned, bool),
        idempotency: Option<&Idempotency>,
    ) -> Result<Admitted, ControlError> {
        // The store checks the version of only the agent that runs.
        if is_guessed && self.agent(tenant, &pinned).await?.definition.variant_of.is_some() {
            return Ok(Admitted::AgentChanged);
        }
        let target = self.target(tenant, pinned).await?;
        let prepared = self.prepare(tenant, new, &target).await?;
        // Only now, or requests that are refused anyway would use up the rate.
        let admission = Admission {
            idempotency: idempotency.cloned(),
            max_queued: self.reserve(tenant).await?,
            ..prepared
        };
        Ok(self.store().admit(&Arc::new(admission)).await?)
    }

    pub(crate) async fn target(&self, tenant: &TenantId, pinned: Pinned) -> Result<Target, ControlError> {
        let (named, mut variant) = (self.agent(tenant, &pinned).await?, None);
        let (pinned, agent) = match named.definition.variant_of {
            Some(_) => Box::pin(self.base_of(tenant, variant.insert(named))).await?,
            None => (pinned, named),
        };
        self.tenants().of(tenant).check_agent(&agent).map_err(ControlError::not_granted)?;
        let pins = self.pin_references(tenant, &agent).await?;
        Ok(Target { skills: self.pin_skills(tenant, &agent, &pins).await?, pins, pinned, agent, variant })
    }

    /// Checks a run against its agent, and returns what the store admits.
    pub(crate) async fn prepare(
        &self,
        tenant: &TenantId,
        new: &NewRun,
        target: &Target,
    ) -> Result<Admission, ControlError> {
        let Target { pinned, agent, variant, pins, skills } = target;
        let completed = target.complete(new)?;
        let new = completed.as_deref().unwrap_or(new);
        // Only a retry comes with its own.
        let pins = if new.spec.pins.is_empty() { pins } else { &new.spec.pins };
        let skills = if new.spec.skills.is_empty() { skills } else { &new.spec.skills };
        if new.confined && variant.iter().chain([agent]).any(|it| it.definition.end_users == Some(false)) {
            return Err(ControlError::forbidden(format!(
                "an end user may not start the agent `{}`",
                pinned.name
            )));
        }
        if let Err(invalid) = agent.check_run(&new.spec, new.user.as_ref()) {
            // What is missing may be the end user, which the run then takes from its thread.
            let Some(thread) = new.thread.as_ref().filter(|_| new.user.is_none()) else {
                return Err(invalid.into());
            };
            let user = self.store().thread(tenant, thread).await?.and_then(|thread| thread.user);
            agent.check_run(&new.spec, user.as_ref())?;
        }
        if !new.spec.compact {
            agent.check_secrets(&new.secrets)?;
        }

        let (queue, agent_limit) =
            (new.spec.queue.clone().or(agent.definition.queue.clone()), agent.definition.max_running);
        let policy = self.tenants().of(tenant);
        policy.check_queue(&queue.clone().unwrap_or_default()).map_err(ControlError::not_granted)?;
        if let Some(model) = new.spec.overrides.get("model").and_then(|model| model.as_str()) {
            policy.check_model(model).map_err(ControlError::not_granted)?;
        }
        let spec = if pins.is_empty()
            && skills.is_empty()
            && queue == new.spec.queue
            && agent_limit.is_none()
            && new.trace.is_none()
        {
            Arc::clone(&new.spec)
        } else {
            let trace = new.trace.clone();
            Arc::new(RunSpec {
                pins: pins.clone(),
                skills: skills.clone(),
                queue: queue.clone(),
                agent_limit,
                trace,
                ..(*new.spec).clone()
            })
        };
        Ok(Admission {
            tenant: tenant.clone(),
            id: new.id,
            thread: new.thread.clone().unwrap_or_else(ThreadId::generate),
            agent: new.agent.clone(),
            version: pinned.version,
            queue: queue.unwrap_or_default(),
            user: new.user.clone(),
            metadata: new.metadata.clone(),
            spec,
            idempotency: None,
            on_busy: new.on_busy,
            start_at: new.start_at,
            timeout: new.spec.timeout.or(agent.definition.timeout),
            receivers: self.inner.audience.of(&new.spec)?,
            scheduled: false,
            confined: new.confined,
            max_queued: None,
            secrets: self.inner.vault.seal(tenant, new.id, &new.secrets)?,
        })
    }
}
