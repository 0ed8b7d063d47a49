//! Streams the messages of a source to WebSocket clients as they are accepted.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::extract::ws::{Message as WebSocketMessage, WebSocket};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use crate::wal::Frame;

/// The maximum number of clients of one broadcast.
pub const MAX_SUBSCRIBERS: usize = 100;

/// The maximum size of a client's queue. A client that exceeds this size is disconnected.
const MAX_QUEUED_BYTES: usize = 16 << 20;

/// The WebSocket clients of one source.
pub struct Broadcast {
    /// The bearer token that clients must present.
    pub token: String,
    subscribers: Mutex<Vec<Subscriber>>,
}

/// The sending end of a client's queue.
struct Subscriber {
    sender: mpsc::UnboundedSender<Arc<Frame>>,
    queue_state: Arc<QueueState>,
}

/// The receiving end of a client's queue.
pub struct Subscription {
    receiver: mpsc::UnboundedReceiver<Arc<Frame>>,
    queue_state: Arc<QueueState>,
}

#[derive(Default)]
struct QueueState {
    queued_bytes: AtomicUsize,
    /// Notified when `queued_bytes` has exceeded [`MAX_QUEUED_BYTES`].
    overflow: Notify,
}

impl Broadcast {
    /// Creates a broadcast without clients.
    pub fn new(token: String) -> Self {
        Self { token, subscribers: Mutex::default() }
    }

    /// Queues `frame` for each client, and removes the clients that are too slow or have disconnected.
    pub fn publish_frame(&self, frame: &Arc<Frame>) {
        self.subscribers.lock().retain(|subscriber| subscriber.try_enqueue(frame));
    }

    /// Removes the clients that have disconnected, and returns the number of remaining clients.
    pub fn count_subscribers(&self) -> usize {
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|subscriber| !subscriber.sender.is_closed());

        subscribers.len()
    }

    /// Adds a client. Returns `None` if there are [`MAX_SUBSCRIBERS`] already.
    pub fn add_subscriber(&self) -> Option<Subscription> {
        if self.count_subscribers() >= MAX_SUBSCRIBERS {
            return None;
        }

        let (sender, receiver) = mpsc::unbounded_channel();
        let queue_state = Arc::new(QueueState::default());
        self.subscribers.lock().push(Subscriber { sender, queue_state: Arc::clone(&queue_state) });

        Some(Subscription { receiver, queue_state })
    }

    /// Closes the queues. Each client receives its queued messages and then a WebSocket close frame.
    pub fn close(&self) {
        self.subscribers.lock().clear();
    }
}

impl Subscriber {
    /// Queues `frame`. Returns false if the queue has overflowed or the client has disconnected.
    fn try_enqueue(&self, frame: &Arc<Frame>) -> bool {
        let previous_bytes = self.queue_state.queued_bytes.fetch_add(frame.encoded_len() as usize, Relaxed);
        if previous_bytes > MAX_QUEUED_BYTES {
            tracing::warn!("A broadcast client was disconnected, because its queue exceeded {MAX_QUEUED_BYTES} bytes.");
            self.queue_state.overflow.notify_one();
            return false;
        }

        self.sender.send(Arc::clone(frame)).is_ok()
    }
}

impl Subscription {
    /// Sends the queued messages to `socket` until the queue closes or overflows, or the client disconnects.
    pub async fn serve_client(mut self, socket: WebSocket, source_id: &str) {
        let queue_state = Arc::clone(&self.queue_state);

        tokio::select! {
            _ = self.forward_messages(socket, source_id) => {}
            () = queue_state.overflow.notified() => {}
        }
    }

    async fn forward_messages(&mut self, mut socket: WebSocket, source_id: &str) -> Result<(), axum::Error> {
        loop {
            let next_frame = tokio::select! {
                next_frame = self.receiver.recv() => next_frame,
                // Incoming messages are discarded, but the socket responds to pings only while it is being read.
                incoming = socket.recv() => match incoming {
                    Some(Ok(_)) => continue,
                    Some(Err(error)) => return Err(error),
                    None => return Ok(()),
                },
            };
            let Some(frame) = next_frame else {
                return socket.send(WebSocketMessage::Close(None)).await;
            };

            for message in frame.iter_messages(source_id) {
                socket.send(WebSocketMessage::text(message.to_json(&[]))).await?;
            }
            self.queue_state.queued_bytes.fetch_sub(frame.encoded_len() as usize, Relaxed);
        }
    }
}
