//! Sends each request with the credentials as they are now, and as the right user.

use http::{HeaderValue, Request, Response, header::RETRY_AFTER};
use http_body_util::{BodyExt, Limited};
use kube::{client::Body, core::Status};
use tokio::time::timeout;

use super::{Cluster, DEADLINE};

/// The group of every enrolled host. The chart grants it all that an agent needs but Node writes.
pub const AGENTS: &str = "nodeward:agents";
/// With a node's name after it: the enrolled user, and the role that lets the kubelet act as it.
pub const ENROLLED: &str = "nodeward:node:";
const LONGEST_ERROR: usize = 1 << 20;

/// Whom an agent acts as.
#[derive(Clone)]
pub enum Role {
    /// Whoever the credentials belong to.
    Plain,
    /// Someone else, as with kubectl's `--as`.
    Impersonated { user: String, groups: Vec<String> },
    /// This node's kubelet.
    Kubelet(String),
    /// This node's enrolled user, or its kubelet while that is not granted.
    Enrolled(String),
}

impl Cluster {
    pub(super) async fn send(&self, request: Request<Vec<u8>>) -> kube::Result<Response<Body>> {
        let answer = self.send_in_role(self.client().await?, request).await;
        // Whoever has the lock is renewing the credentials already.
        if matches!(&answer, Err(kube::Error::Api(status)) if status.code == 401)
            && let Ok(mut session) = self.session.try_lock()
        {
            session.note_refusal();
        }
        answer
    }

    /// Impersonation is tried at every request, so enrolling a host needs no restart.
    async fn send_in_role(
        &self,
        client: kube::Client,
        request: Request<Vec<u8>>,
    ) -> kube::Result<Response<Body>> {
        let cure = match &self.role {
            Role::Plain => return exchange(&client, request).await,
            Role::Impersonated { user, groups } => {
                return exchange(&client, impersonating(user, groups, request)?).await;
            }
            Role::Kubelet(node) => format!("run `nodeward enroll {node}`, and set enrolled: true"),
            Role::Enrolled(node) => {
                let (user, groups) = (format!("{ENROLLED}{node}"), [AGENTS.to_owned()]);
                match exchange(&client, impersonating(&user, &groups, request.clone())?).await {
                    Err(kube::Error::Api(status))
                        if status.code == 403 && status.message.contains("cannot impersonate") => {}
                    answer => return answer,
                }
                format!("run `nodeward enroll {node}`")
            }
        };
        exchange(&client, request).await.map_err(|error| match error {
            kube::Error::Api(mut status) if status.code == 403 => {
                let words = status.message.trim_end_matches('.');
                status.message = format!("{words} (this host is not enrolled: {cure})");
                kube::Error::Api(status)
            }
            other => other,
        })
    }

    /// Requests take turns here, so that one run of a plugin serves them all.
    async fn client(&self) -> kube::Result<kube::Client> {
        let current = async {
            let mut session = self.session.clone().lock_owned().await;
            if !session.is_outdated() {
                return Ok(session.client.clone());
            }
            // A login may take longer than this request may, and must not start over for the next.
            tokio::spawn(async move { session.renew().await.map(|()| session.client.clone()) })
                .await?
        };
        let why = match timeout(DEADLINE * 3 / 4, current).await {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => "the credential plugin or provider has not answered yet".into(),
        };
        Err(kube::Error::Api(Status::failure(&why, "Unauthorized").with_code(401).boxed()))
    }
}

fn impersonating(
    user: &str,
    groups: &[String],
    mut request: Request<Vec<u8>>,
) -> kube::Result<Request<Vec<u8>>> {
    let value =
        |name: &str| HeaderValue::try_from(name).map_err(|it| kube::Error::HttpError(it.into()));
    let headers = request.headers_mut();
    headers.insert("impersonate-user", value(user)?);
    for group in groups {
        headers.append("impersonate-group", value(group)?);
    }
    Ok(request)
}

/// One request. kube's own calls would read an error's body however long it is.
pub(super) async fn exchange(
    client: &kube::Client,
    request: Request<Vec<u8>>,
) -> kube::Result<Response<Body>> {
    let response = client.send(request.map(Body::from)).await?;
    let code = response.status();
    if code.is_success() {
        return Ok(response);
    }
    // An overloaded server answers in plain text, so only the header says when to come back.
    let seconds =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let body = Limited::new(response.into_body(), LONGEST_ERROR).collect().await;
    let status = body.ok().and_then(|body| serde_json::from_slice(&body.to_bytes()).ok());
    let mut status = Status { code: code.as_u16(), ..status.unwrap_or_default() };
    if let Some(seconds) = seconds {
        status
            .details
            .get_or_insert_with(|| serde_json::from_str("{}").expect("each field has a default"))
            .retry_after_seconds = seconds;
    }
    Err(kube::Error::Api(status.boxed()))
}
