//! A caller who speaks another protocol. They are held to the rules of gRPC's calls.

use std::sync::{Arc, OnceLock};

use axum::extract::FromRequestParts;
use http::{HeaderMap, request::Parts};
use longrun_core::{access::Caller, id::TenantId};
use tonic::{Code, Request, Response, Status, metadata::MetadataMap};

use super::{Visit, rules::Guarded};
use crate::{
    Api,
    error::{HttpError, OrStatus, unauthenticated},
};

#[derive(Clone)]
pub(crate) struct Guest {
    pub api: Api,
    pub caller: Caller,
    pub headers: HeaderMap,
}

impl FromRequestParts<Api> for Guest {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, api: &Api) -> Result<Self, HttpError> {
        let visit = head
            .extensions
            .get::<Arc<Visit>>()
            .ok_or_else(|| unauthenticated("the call has passed no guard"))?;
        Ok(Self {
            api: api.clone(),
            caller: visit.caller.clone(),
            headers: std::mem::take(&mut head.headers),
        })
    }
}

impl Guest {
    pub fn tenant(&self) -> &TenantId {
        &self.caller.tenant
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|text| !text.is_empty())
    }

    /// For a stream that outlasts the run that it began with.
    pub async fn check_login_again(&self) -> Result<(), Status> {
        match self.api.authenticator.is_required().await.or_status()? {
            true => self.api.authenticator.verify(&self.headers).await.map(drop),
            false => Ok(()),
        }
    }

    /// Each call has its own entry in the audit.
    pub async fn call<'a, T, R, F>(
        &'a self,
        method: impl FnOnce(&'a Api, Request<T>) -> F,
        message: T,
    ) -> Result<R, Status>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let visit = Arc::new(Visit { caller: self.caller.clone(), entry: OnceLock::new() });
        let mut request =
            Request::from_parts(MetadataMap::from_headers(self.headers.clone()), <_>::default(), message);
        request.extensions_mut().insert(Arc::clone(&visit));
        let answer = method(&self.api, request).await;
        let code = answer.as_ref().map_or_else(Status::code, |_| Code::Ok);
        let particulars = answer.as_ref().ok().and_then(|response| response.extensions().get().cloned());
        self.api.conclude(&visit, code, particulars).await;
        answer.map(Response::into_inner)
    }

    /// Applies the rule of a call that only reads, and returns its message as the rule leaves it.
    pub async fn may<T: Guarded>(&self, message: T) -> Result<T, Status> {
        self.call(
            |api, request| async move { api.open(request).await.map(|(_, it)| Response::new(it)) },
            message,
        )
        .await
    }
}
