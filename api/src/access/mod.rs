//! Who is calling. Every request passes [`guard`], and a handler gets its tenant only through `Api::open`, which
//! applies the call's rule.

mod authenticator;
mod browser;
mod end_users;
mod guest;
mod oidc;
mod open;
mod rules;

use std::sync::{Arc, OnceLock};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::HeaderMap;
use longrun_core::{
    access::{Caller, Identity, Role},
    id::{TenantId, UserId},
    invalid::Invalid,
};
use tonic::{
    Code, Status,
    transport::server::{TcpConnectInfo, TlsConnectInfo},
};

pub use self::oidc::OidcSettings;
pub(crate) use self::{
    authenticator::{Authenticator, TRUST_FOR},
    browser::check_origin,
    guest::Guest,
};
use crate::{
    Api,
    error::{HttpError, OrStatus, forbidden, unauthenticated},
};

/// With which an operator chooses a tenant.
pub const TENANT_HEADER: &str = "longrun-tenant";
/// With which a caller acts for an end user, percent-encoded.
pub const USER_HEADER: &str = "longrun-user";

/// How callers reach a router.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    /// They have the database anyway, and so are operators.
    InProcess,
    Socket {
        is_loopback: bool,
        /// Whether a caller must show a certificate. Probes need not.
        is_mutual: bool,
    },
}

/// What the guard and the handler of one request tell each other.
struct Visit {
    caller: Caller,
    /// The call's entry in the audit, if it has one.
    entry: OnceLock<i64>,
}

/// What a handler has found out, to be added to the target and the detail of its call's entry.
#[derive(Clone, Default)]
pub(crate) struct Particulars {
    pub target: String,
    pub detail: String,
}

pub(crate) async fn guard(
    State((api, door)): State<(Arc<Api>, Door)>,
    request: Request,
    next: Next,
) -> Response {
    if request.uri().path().starts_with("/grpc.health.v1.Health/") {
        return next.run(request).await;
    }
    let (mut head, body) = request.into_parts();
    let visit = match api.identify(door, &head).await.and_then(|caller| narrow(caller, &head.headers)) {
        Ok(caller) => Arc::new(Visit { caller, entry: OnceLock::new() }),
        Err(refusal) if is_grpc(&head.headers) => return refusal.into_http(),
        Err(refusal) => return HttpError::from(refusal).into_response(),
    };
    head.extensions.insert(Arc::clone(&visit));
    let response = next.run(Request::from_parts(head, body)).await;
    // A call that fails has its status in the headers.
    let code =
        response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    api.conclude(&visit, code, response.extensions().get().cloned()).await;
    response
}

impl Api {
    /// Gives a call's entry in the audit its outcome, if it has one.
    async fn conclude(&self, visit: &Visit, code: Code, particulars: Option<Particulars>) {
        let Some(entry) = visit.entry.get() else { return };
        let Particulars { target, detail } = particulars.unwrap_or_default();
        if let Err(error) =
            Box::pin(self.control.store().record_outcome(*entry, &name_of(code), [&target, &detail])).await
        {
            tracing::warn!(%error, "an entry of the audit is left without its outcome");
        }
    }

    async fn identify(&self, door: Door, head: &http::request::Parts) -> Result<Caller, Status> {
        if let Door::Socket { is_loopback, is_mutual } = door {
            let tls = head.extensions.get::<TlsConnectInfo<TcpConnectInfo>>();
            if is_mutual && tls.and_then(TlsConnectInfo::peer_certs).is_none() {
                return Err(unauthenticated("this server takes calls only with a client certificate"));
            }
            if self.authenticator.is_required().await.or_status()? {
                return self.authenticator.verify(&head.headers).await;
            }
            browser::check(head, is_loopback, &self.cors_origins).map_err(forbidden)?;
        }
        Ok(Caller {
            identity: Identity::Local,
            tenant: TenantId::default(),
            role: Role::Operator,
            user: None,
        })
    }
}

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(http::header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

/// Applies the headers that choose a tenant and an end user.
fn narrow(mut caller: Caller, headers: &HeaderMap) -> Result<Caller, Status> {
    if let Some(tenant) = header::<TenantId>(headers, TENANT_HEADER)? {
        if tenant != caller.tenant && caller.role < Role::Operator {
            return Err(forbidden(format!(
                "this login is for the tenant `{}`; only an operator may choose another",
                caller.tenant
            )));
        }
        caller.tenant = tenant;
    }
    if let Some(user) = header::<UserId>(headers, USER_HEADER)? {
        if !caller.sees(Some(&user)) {
            return Err(forbidden("an end user may not act for another"));
        }
        (caller.user, caller.role) = (Some(user), caller.role.min(Role::Runner));
    }
    Ok(caller)
}

/// An empty one is refused, or a gateway that has lost its user's name would act with all its rights.
fn header<T: std::str::FromStr<Err = Invalid>>(headers: &HeaderMap, name: &str) -> Result<Option<T>, Status> {
    let mut values = headers.get_all(name).iter();
    let read = match (values.next(), values.next()) {
        (None, _) => return Ok(None),
        (Some(value), None) => percent_encoding::percent_decode(value.as_bytes())
            .decode_utf8()
            .map_err(|_| Invalid::new(name, "is not UTF-8")),
        _ => Err(Invalid::new(name, "is given twice")),
    };
    read.and_then(|text| text.parse().map(Some).map_err(|invalid: Invalid| invalid.at(name))).or_status()
}

/// `PermissionDenied` as `PERMISSION_DENIED`.
fn name_of(code: Code) -> String {
    let spell = |(at, letter): (usize, char)| {
        (at > 0 && letter.is_uppercase()).then_some('_').into_iter().chain(letter.to_uppercase())
    };
    format!("{code:?}").char_indices().flat_map(spell).collect()
}
