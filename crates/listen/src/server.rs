//! The HTTP server: connection limit, idle timeout, TLS and graceful shutdown.

use std::{fmt::Display, path::Path, pin::pin, sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tdferry_core::{Context, Error, Result};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::config::{ListenerConfig, TlsFiles};

/// The timeout for a TLS handshake, for the headers of a request, and between two requests.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// The timeout for open connections to close during a shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Counts a connection against `max-connections`.
///
/// The permit is a request extension, so that a WebSocket can hold the permit after the HTTP upgrade.
pub type ConnectionPermit = Arc<OwnedSemaphorePermit>;

/// A server that runs on its own Tokio runtime.
pub struct HttpServer {
    runtime: Runtime,
    shutdown_sender: watch::Sender<bool>,
    permits: Arc<Semaphore>,
    max_connections: u32,
}

/// The state that a task needs to serve one connection.
#[derive(Clone)]
struct ConnectionHandler {
    tls_acceptor: Option<TlsAcceptor>,
    router: Router,
    shutdown_receiver: watch::Receiver<bool>,
}

impl HttpServer {
    /// Binds `config.address`, and serves `router` in the background.
    pub fn start_server(config: &ListenerConfig, router: Router) -> Result<Self> {
        let tls_acceptor = config.tls.as_ref().map(build_tls_acceptor).transpose()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let tcp_listener = runtime
            .block_on(TcpListener::bind(config.address))
            .context(|| format!("cannot listen on {}", config.address))?;

        if tls_acceptor.is_none() && !config.address.ip().is_loopback() {
            tracing::warn!("Without tls-certificate, tokens and messages are sent unencrypted.");
        }
        let scheme = if tls_acceptor.is_some() { "https" } else { "http" };
        tracing::info!("Listening on {scheme}://{}", tcp_listener.local_addr()?);

        let (shutdown_sender, shutdown_receiver) = watch::channel(false);
        let permits = Arc::new(Semaphore::new(config.max_connections));
        let handler = ConnectionHandler { tls_acceptor, router, shutdown_receiver };
        runtime.spawn(accept_connections(tcp_listener, Arc::clone(&permits), handler));

        Ok(Self { runtime, shutdown_sender, permits, max_connections: config.max_connections as u32 })
    }

    /// Stops accepting connections, and makes each open connection close after its current request.
    pub fn stop_accepting(&self) {
        self.shutdown_sender.send_replace(true);
    }

    /// Waits up to [`SHUTDOWN_TIMEOUT`] for the open connections to close, and then drops those that remain.
    pub fn wait_for_connections(self) {
        self.runtime.block_on(async {
            let _ = timeout(SHUTDOWN_TIMEOUT, self.permits.acquire_many(self.max_connections)).await;
        });
    }
}

/// Spawns a task for each connection until shutdown. A connection is closed immediately if no permit is available.
async fn accept_connections(tcp_listener: TcpListener, permits: Arc<Semaphore>, mut handler: ConnectionHandler) {
    loop {
        let accept_result = tokio::select! {
            accept_result = tcp_listener.accept() => accept_result,
            _ = handler.shutdown_receiver.changed() => return,
        };
        let Ok((stream, _)) = accept_result else {
            // The most likely cause is the file descriptor limit.
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };

        if let Ok(permit) = Arc::clone(&permits).try_acquire_owned() {
            tokio::spawn(handler.clone().serve_connection(stream, ConnectionPermit::new(permit)));
        }
    }
}

impl ConnectionHandler {
    /// Serves `stream` until it closes. An error affects only this client, and is not logged.
    async fn serve_connection(mut self, stream: TcpStream, permit: ConnectionPermit) {
        self.router = self.router.layer(Extension(permit));
        if stream.set_nodelay(true).is_err() {
            return;
        }

        let Some(tls_acceptor) = &self.tls_acceptor else {
            return self.serve_requests(stream).await;
        };
        if let Ok(Ok(tls_stream)) = timeout(IDLE_TIMEOUT, tls_acceptor.accept(stream)).await {
            self.serve_requests(tls_stream).await;
        }
    }

    async fn serve_requests(mut self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);

        let service = TowerToHyperService::new(self.router);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());

        tokio::select! {
            _ = &mut connection => return,
            _ = self.shutdown_receiver.changed() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}

fn build_tls_acceptor(TlsFiles { certificate_path, key_path }: &TlsFiles) -> Result<TlsAcceptor> {
    let certificates = CertificateDer::pem_file_iter(certificate_path)
        .and_then(Iterator::collect)
        .map_err(|error| build_pem_error(certificate_path, error))?;

    // The parser's error is discarded, because it can include the content of the key file.
    let private_key = PrivateKeyDer::from_pem_file(key_path)
        .map_err(|_| build_pem_error(key_path, "no private key can be read from the file"))?;

    let server_config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, private_key))
        .map_err(|error| build_pem_error(certificate_path, error))?;

    Ok(TlsAcceptor::from(Arc::new(server_config)))
}

fn build_pem_error(path: &Path, reason: impl Display) -> Error {
    Error::new_usage(format!("cannot load {}: {reason}", path.display())).with_hint("The file must be in PEM format.")
}
