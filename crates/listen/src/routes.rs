//! The HTTP endpoints: ingestion, broadcast streams, health and metrics.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Router,
    body::{HttpBody, to_bytes},
    extract::{Path, Request, State, WebSocketUpgrade, ws::rejection::WebSocketUpgradeRejection},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    body::ParsedBody, broadcast::MAX_SUBSCRIBERS, metrics::format_metrics, server::ConnectionPermit,
    source::MessageSource,
};

/// The timeout for receiving a request body.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The size limit for messages from a WebSocket client, which needs to send only control frames.
const MAX_CLIENT_MESSAGE_BYTES: usize = 1024;

#[derive(Clone)]
struct RouterState {
    sources: Arc<[MessageSource]>,
    max_body_bytes: u64,
}

/// Returns the router for all endpoints of a listener.
pub fn build_router(sources: Arc<[MessageSource]>, max_body_bytes: u64) -> Router {
    Router::new()
        .route("/sources/{id}", post(post_messages))
        .route("/sources/{id}/stream", get(open_stream))
        .route("/health", get(get_health))
        .route("/metrics", get(get_metrics))
        .with_state(RouterState { sources, max_body_bytes })
}

/// Authenticates the request and appends its body to the log of `source_id`.
async fn post_messages(
    State(RouterState { sources, max_body_bytes }): State<RouterState>,
    Path(source_id): Path<String>,
    request: Request,
) -> Response {
    let is_authorized_source = |source: &MessageSource| {
        source.id == source_id && source.token.as_ref().is_some_and(|token| has_bearer_token(request.headers(), token))
    };
    let Some(source_index) = sources.iter().position(is_authorized_source) else {
        return build_unauthorized_response();
    };

    if request.headers().get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return build_error_response(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the request body must not be compressed");
    }
    if request.body().size_hint().lower() > max_body_bytes {
        return build_too_large_response(max_body_bytes);
    }

    let bytes = match timeout(BODY_TIMEOUT, to_bytes(request.into_body(), max_body_bytes as usize)).await {
        Ok(Ok(bytes)) => bytes,
        Ok(Err(_)) => return build_too_large_response(max_body_bytes),
        Err(_) => {
            let message = format!("reading the request body timed out after {} seconds", BODY_TIMEOUT.as_secs());
            return build_error_response(StatusCode::REQUEST_TIMEOUT, &message);
        }
    };

    let ingest_task = spawn_blocking(move || ingest_body(&sources[source_index], &bytes));
    ingest_task.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// Parses `bytes`, and blocks until `source` has stored them durably.
fn ingest_body(source: &MessageSource, bytes: &[u8]) -> Response {
    let body = ParsedBody::parse(bytes);
    if let Err(error) = source.accept_body(&body) {
        return build_error_response(StatusCode::SERVICE_UNAVAILABLE, &error.message());
    }

    let mut content = json!({"accepted": body.message_count, "dead_letters": body.invalid_inputs.len()});
    if let Some(first_invalid_input) = body.invalid_inputs.first() {
        content["error"] = first_invalid_input.reason.as_str().into();
    }

    let is_entirely_invalid = body.message_count == 0 && !body.invalid_inputs.is_empty();
    build_json_response(if is_entirely_invalid { StatusCode::BAD_REQUEST } else { StatusCode::OK }, &content)
}

/// Authenticates the request and upgrades it to a WebSocket that receives the broadcast of `source_id`.
async fn open_stream(
    State(state): State<RouterState>,
    Path(source_id): Path<String>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
    request: Request,
) -> Response {
    let source = state.sources.iter().find(|source| source.id == source_id);
    let broadcast = match source.and_then(|source| source.broadcast.as_ref()) {
        Some(broadcast) if has_bearer_token(request.headers(), &broadcast.token) => broadcast,
        _ => return build_unauthorized_response(),
    };

    let upgrade = match upgrade {
        Ok(upgrade) => upgrade.max_message_size(MAX_CLIENT_MESSAGE_BYTES).max_frame_size(MAX_CLIENT_MESSAGE_BYTES),
        Err(rejection) => return rejection.into_response(),
    };
    let Some(subscription) = broadcast.add_subscriber() else {
        let message = format!("the broadcast has reached its limit of {MAX_SUBSCRIBERS} clients");
        return build_error_response(StatusCode::SERVICE_UNAVAILABLE, &message);
    };

    let permit = request.extensions().get::<ConnectionPermit>().cloned();
    upgrade.on_upgrade(async move |socket| {
        subscription.serve_client(socket, &source_id).await;
        drop(permit);
    })
}

/// Responds with 200 even if a target is down, because the listener accepts messages until a log is full.
async fn get_health(State(state): State<RouterState>) -> Response {
    if state.sources.iter().any(|source| source.log.is_full()) {
        return build_json_response(StatusCode::SERVICE_UNAVAILABLE, &json!({"status": "full"}));
    }

    let mut targets = state.sources.iter().flat_map(|source| &source.targets);
    let status = if targets.any(|target| target.is_down.load(Relaxed)) { "degraded" } else { "ok" };
    build_json_response(StatusCode::OK, &json!({"status": status}))
}

async fn get_metrics(State(state): State<RouterState>) -> String {
    format_metrics(&state.sources)
}

/// Returns true if the `Authorization` header has `expected_token`. The tokens are compared in constant time.
fn has_bearer_token(headers: &HeaderMap, expected_token: &str) -> bool {
    let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let Some((scheme, token)) = authorization.and_then(|text| text.split_once(' ')) else {
        return false;
    };

    scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(expected_token.as_bytes()).into()
}

fn build_json_response(status: StatusCode, content: &serde_json::Value) -> Response {
    let status_headers = match status {
        StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
        StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
        _ => None,
    };

    (status, status_headers, [(header::CONTENT_TYPE, "application/json")], format!("{content}\n")).into_response()
}

fn build_error_response(status: StatusCode, message: &str) -> Response {
    build_json_response(status, &json!({"error": message}))
}

/// Returns the response for both an unknown source and an invalid token.
fn build_unauthorized_response() -> Response {
    build_error_response(StatusCode::UNAUTHORIZED, "the source id or the bearer token is invalid")
}

fn build_too_large_response(max_body_bytes: u64) -> Response {
    let message = format!("the request body is incomplete or exceeds {max_body_bytes} bytes");

    build_error_response(StatusCode::PAYLOAD_TOO_LARGE, &message)
}
