//! Lets in the web pages that the operator lists.

use std::time::Duration;

use http::{HeaderName, HeaderValue};
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

/// With no origin listed, no answer says that another may read it.
pub(super) fn layer(origins: &[String]) -> Option<CorsLayer> {
    let origins = Vec::from_iter(origins.iter().filter_map(|origin| HeaderValue::try_from(origin).ok()));
    let layer = CorsLayer::new()
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(
            [
                "grpc-status",
                "grpc-message",
                "grpc-status-details-bin",
                "content-disposition",
                "content-range",
                "etag",
                "location",
                "content-location",
                "x-pagination-next",
                "x-pagination-total",
            ]
            .map(HeaderName::from_static),
        )
        .max_age(Duration::from_secs(600));
    (!origins.is_empty()).then(|| layer.allow_origin(origins))
}
