//! Kubeconfigs as people have them. kubectl is given each one too, as the witness that it is valid.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Handshake, Reply, Server};

use crate::{commands::Ran, support::*};

const ADMIN: &str = "/O=system:masters/CN=admin";

/// A person's home folder, which is also where their commands run.
struct Workstation {
    cluster: Cluster,
    home: TempDir,
    /// Of an account that may read Nodes. Unlike the administrator's, it is a JWT.
    token: String,
}

impl Workstation {
    fn new() -> Self {
        let cluster = Cluster::new();
        cluster.register("a", "{}", "[]");
        let script = "kubectl -n default create serviceaccount nodeward
            kubectl create clusterrolebinding account --clusterrole nodeward \
                --serviceaccount default:nodeward
            until kubectl auth can-i list nodes --as system:serviceaccount:default:nodeward; do :; done";
        cluster.shell(".".as_ref(), script).unwrap();
        let token = cluster.pod_token("default", None).unwrap();
        Self { cluster, home: tempfile::tempdir().unwrap(), token }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
        path
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.path().join(name)).unwrap()
    }

    /// `more` replaces fields of a cluster that works.
    fn kubeconfig(&self, more: Value, user: Value) -> Value {
        let mut cluster = json!({
            "server": self.cluster.url(),
            "certificate-authority": self.cluster.certificate(),
        });
        cluster.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        })
    }

    fn set(&self, more: Value, user: Value) {
        self.write(".kube/config", self.kubeconfig(more, user).to_string());
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>, variables: &[(&str, &str)]) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env_clear().env("HOME", self.home.path());
        command.envs(variables.iter().copied());
        command
    }

    /// It reads the Nodes, which an anonymous user may not.
    fn nodeward(&self, variables: &[(&str, &str)]) -> Ran {
        let args = ["status", "--config=/dev/null"];
        self.command(NODEWARD, variables).args(args).output().unwrap().into()
    }

    fn kubectl(&self, variables: &[(&str, &str)]) -> Ran {
        let mut command = self.command(self.cluster.kubectl_path(), variables);
        command.args(["get", "--raw", "/api/v1/nodes"]).output().unwrap().into()
    }

    #[track_caller]
    fn both_work(&self, variables: &[(&str, &str)]) {
        println!("{variables:?} {:?}", fs::read_to_string(self.home.path().join(".kube/config")));
        self.kubectl(variables).ok();
        self.nodeward(variables).ok();
    }

    fn certificate(&self, make_key: &str) -> Value {
        let pem = self.cluster.version_1_certificate(ADMIN, make_key).unwrap();
        json!({"client-certificate": pem, "client-key": pem})
    }

    /// A user whose plugin prints the file `status`, and adds what it was told to the file `runs`.
    fn plugin(&self, status: Value) -> Value {
        let version = "client.authentication.k8s.io/v1";
        let output = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        self.write("status", output.to_string());
        self.write("runs", "");
        let script = "#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >>\"$1\"\n/bin/cat \"$STATUS\"";
        self.write(".kube/bin/plugin", script);
        json!({"exec": {
            "apiVersion": version,
            "command": "bin/plugin",
            "args": ["runs"],
            "env": [{"name": "STATUS", "value": "status"}],
            "interactiveMode": "IfAvailable",
            "provideClusterInfo": true,
        }})
    }

    fn files_and_fields(&self) {
        let token = json!({"token": self.token});
        let authority = BASE64_STANDARD.encode(fs::read(self.cluster.certificate()).unwrap());
        let wrapped = format!("{}\r\n{}\n", &authority[..76], &authority[76..]);
        self.write(".kube/token", format!("{}\n", self.token));
        for (cluster, user) in [
            (
                json!({"certificate-authority": "", "certificate-authority-data": wrapped}),
                token.clone(),
            ),
            (
                json!({"certificate-authority": null, "insecure-skip-tls-verify": true}),
                token.clone(),
            ),
            (
                json!({"certificate-authority-data": "", "proxy-url": "", "tls-server-name": ""}),
                json!({"token": "", "tokenFile": "token", "client-certificate": "", "as": ""}),
            ),
            (json!({}), json!({"token": "stale", "tokenFile": "token"})),
            (json!({}), self.certificate("genrsa")),
            // This key's file starts with a block of the curve's parameters.
            (json!({}), self.certificate("ecparam -genkey -name secp384r1")),
        ] {
            self.set(cluster, user);
            self.both_work(&[]);
        }

        let text = serde_saphyr::to_string(&self.kubeconfig(json!({}), token.clone())).unwrap();
        let text = format!("\u{feff}# From Windows\r\n{}", text.replace('\n', "\r\n"));
        for bytes in
            [text.clone().into(), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))]
        {
            self.write(".kube/config", bytes);
            self.both_work(&[]);
        }

        let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n".to_owned();
        let bundle = damaged + &fs::read_to_string(self.cluster.certificate()).unwrap();
        let cluster = json!({"certificate-authority": self.write("bundle", bundle)});
        let text = serde_saphyr::to_string(&self.kubeconfig(cluster, token.clone())).unwrap();
        self.write(".kube/config", format!("current-context: replaced-below\n{text}"));
        self.both_work(&[]);

        // The first file to define a name wins, and one that is missing or empty is passed over.
        self.write("empty", "");
        let unused = json!({"auth-provider": {"name": "gcp", "config": null}});
        let users = json!([{"name": "unused", "user": unused}, {"name": "u", "user": token}]);
        self.write(
            "users",
            json!({"current-context": "", "clusters": null, "users": users}).to_string(),
        );
        self.set(json!({}), json!({"token": "wrong"}));
        self.both_work(&[("KUBECONFIG", "missing::empty:users:.kube/config")]);
        self.nodeward(&[("KUBECONFIG", ".kube/config:users")]).exits(1).says("Unauthorized");
    }

    fn proxies(&self) {
        let [http, socks] = [Handshake::HttpConnect, Handshake::Socks5]
            .map(|handshake| self.cluster.forwarder("127.0.0.1", handshake).unwrap());
        let token = json!({"token": self.token});
        let named = |server: &str, proxy: Option<&str>| {
            let more =
                json!({"server": server, "tls-server-name": "localhost", "proxy-url": proxy});
            self.set(more, token.clone());
        };
        let basic = format!(" Basic {}", BASE64_STANDARD.encode("u:p@"));
        for (proxy, start, login) in [
            (&http, "http://", ""),
            (&http, "http://u:p%40@", &basic),
            (&socks, "socks5://", ""),
            (&socks, "socks5://u:p%40@", " u:p@"),
        ] {
            let url = format!("{start}127.0.0.1:{}", proxy.port);
            for (configured, variables) in [
                (Some(&*url), [("NO_PROXY", "*"), ("HTTPS_PROXY", "ftp://unused")]),
                (None, [("NO_PROXY", "a,,b"), ("https_proxy", &url)]),
            ] {
                named("https://api.invalid", configured);
                self.both_work(&variables);
                let mut requests = proxy.take_requests();
                assert!(requests.len() > 1, "{url}");
                requests.dedup();
                assert_eq!(requests, [format!("api.invalid:443{login}")]);
            }
        }

        let proxy = ("HTTPS_PROXY", &*format!("127.0.0.1:{}", http.port));
        named(self.cluster.url(), None);
        self.both_work(&[proxy]);
        named(&self.cluster.url().replace("127.0.0.1", "api.localhost"), None);
        self.nodeward(&[proxy, ("no_proxy", "a,,.localhost")]).ok();
        assert_eq!(http.take_requests(), [""; 0]);
        self.nodeward(&[("HTTPS_PROXY", "127.0.0.1:1")]).exits(1).says("the proxy 127.0.0.1:1: ");
    }

    fn plugins(&self) {
        let pem = self.cluster.version_1_certificate(ADMIN, "genrsa").unwrap();
        let pem = fs::read_to_string(pem).unwrap();
        for status in [
            json!({"token": self.token, "expirationTimestamp": "2999-01-01T00:00:00Z"}),
            json!({"clientCertificateData": pem, "clientKeyData": pem}),
        ] {
            self.set(json!({}), self.plugin(status));
            self.both_work(&[]);
            let runs = self.read("runs");
            let runs: Vec<Value> = runs.lines().flat_map(str::parse).collect();
            let [theirs, ours] = &runs[..] else { panic!("each should run it once: {runs:?}") };
            for field in ["/apiVersion", "/spec/interactive", "/spec/cluster/server"] {
                assert_eq!(ours.pointer(field).unwrap(), theirs.pointer(field).unwrap());
            }
        }
    }

    /// kubectl has dropped this provider, so it is no witness here.
    fn gcloud(&self) {
        let credential =
            json!({"access_token": self.token, "token_expiry": "2999-01-01T00:00:00Z"});
        self.write("gcloud.json", json!({"credential": credential}).to_string());
        let command = json!({
            "access-token": "expired",
            "expiry": "2020-01-01T00:00:00Z",
            "cmd-path": "/bin/cat",
            "cmd-args": "-u gcloud.json",
            "token-key": "{.credential.access_token}",
            "expiry-key": "{.credential.token_expiry}",
        });
        let saved = json!({"access-token": self.token, "expiry": "2999-01-01T00:00:00Z"});
        for config in [command, saved] {
            self.set(json!({}), json!({"auth-provider": {"name": "gcp", "config": config}}));
            self.nodeward(&[]).ok();
        }
    }

    fn authorities_of_the_system(&self) {
        self.set(json!({"certificate-authority": null}), json!({"token": self.token}));
        self.both_work(&[("SSL_CERT_FILE", self.cluster.certificate().to_str().unwrap())]);
        let other = self.write("stranger", self.cluster.kubelet_certificate("a").unwrap());
        let refused = self.nodeward(&[("SSL_CERT_FILE", other.to_str().unwrap())]);
        refused.exits(1).says("is not signed by a certificate authority");
    }

    fn what_cannot_work(&self) {
        let mut missing = self.plugin(json!({}));
        missing["exec"]["command"] = "no-such-plugin".into();
        missing["exec"]["installHint"] = "Install it\nfirst.".into();
        let mut mismatched = json!({"client-key": self.certificate("genrsa")["client-key"]});
        let pem = self.cluster.kubelet_certificate("a").unwrap();
        mismatched["client-certificate-data"] = BASE64_STANDARD.encode(&pem).into();
        let provider = |name: &str| json!({"auth-provider": {"name": name, "config": null}});
        for (user, expected) in [
            (self.certificate("ecparam -genkey -name secp521r1"), "P-521; issue a certificate"),
            (mismatched, "key is not that of its certificate"),
            (self.plugin(json!({})), "gave neither a token nor a certificate"),
            (missing, "plugin no-such-plugin: No such file or directory (os error 2). Install it"),
            (provider("gcp"), "replace it with an exec plugin, gke-gcloud-auth-plugin"),
            (provider("azure"), "replace it with an exec plugin, kubelogin"),
            (provider("oidc"), "has no refresh-token; log in again"),
        ] {
            self.set(json!({}), user);
            self.nodeward(&[]).exits(1).says(expected);
        }
        self.set(json!({"certificate-authority": self.write("other", pem)}), json!({}));
        self.nodeward(&[]).exits(1).says("is not signed by a certificate authority");
        // With no TLS to protect it, the token is not even read.
        self.set(json!({"server": "http://api.localhost:1"}), json!({"tokenFile": "missing"}));
        self.nodeward(&[]).exits(1).says("Connection refused");
        self.set(json!({"server": "localhost:8080"}), json!({}));
        self.nodeward(&[]).exits(1).says("start it with https:// or http://");
    }
}

/// The parts share a control plane, which takes longer to start than they take to run.
#[test]
fn what_kubectl_takes_works_or_the_message_names_the_cure() {
    let workstation = Workstation::new();
    workstation.files_and_fields();
    workstation.proxies();
    workstation.plugins();
    workstation.gcloud();
    workstation.authorities_of_the_system();
    workstation.what_cannot_work();
}

#[test]
fn expired_credentials_are_renewed_and_kubectl_can_go_on_from_there() {
    let workstation = Workstation::new();
    // This provider takes each refresh token once, and the client's name only in the form.
    let (token, issued) = (workstation.token.clone(), Arc::new(Mutex::new((0, String::new()))));
    let state = issued.clone();
    let provider = Server::start(true, move |path, body| {
        let (count, url) = &mut *state.lock().unwrap();
        let fields: Vec<_> = body.split('&').collect();
        let wanted = ["client_id=me", "client_secret=a%26b", &format!("refresh_token=r{count}")];
        if path == "/realm/.well-known/openid-configuration" {
            Reply::Whole(200, json!({"token_endpoint": format!("{url}/token")}).to_string())
        } else if path == "/token" && wanted.iter().all(|field| fields.contains(field)) {
            *count += 1;
            let next = format!("r{count}");
            let tokens = json!({"access_token": "a", "id_token": token, "refresh_token": next});
            Reply::Whole(200, tokens.to_string())
        } else {
            Reply::Whole(400, json!({"error": "invalid_grant"}).to_string())
        }
    })
    .unwrap();
    let url = format!("https://127.0.0.1:{}", provider.port);
    issued.lock().unwrap().1.clone_from(&url);
    let expired = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    let user = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("{url}/realm/"),
        "idp-certificate-authority-data": BASE64_STANDARD.encode(&provider.certificate),
        "client-id": "me",
        "client-secret": "a&b",
        "id-token": expired,
        "refresh-token": "r0",
    }}});
    let mut kubeconfig = workstation.kubeconfig(json!({"disable-compression": true}), user.clone());
    kubeconfig["extensions"] = json!([{"name": "on", "extension": {"a": ["no", "010", 1]}}]);
    workstation.write(".kube/config", kubeconfig.to_string());
    let lock = workstation.write(".kube/config.lock", "");
    workstation.nodeward(&[]).exits(1).says("cannot make its lock file");
    fs::remove_file(&lock).unwrap();
    workstation.nodeward(&[]).ok();
    workstation.both_work(&[]);
    assert_eq!(issued.lock().unwrap().0, 1);
    let settings = &mut kubeconfig["users"][0]["user"]["auth-provider"]["config"];
    (settings["id-token"], settings["refresh-token"]) = (json!(workstation.token), json!("r1"));
    let saved = workstation.read(".kube/config");
    assert_eq!(yaml(&saved), kubeconfig);

    workstation.write(".kube/config", saved.replace(&workstation.token, &expired));
    workstation.kubectl(&[]).ok();
    assert_eq!(issued.lock().unwrap().0, 2);
    workstation.set(json!({}), user);
    workstation.nodeward(&[]).exits(1).says("400 Bad Request (invalid_grant); log in again");

    // An agent runs its plugin again when the server refuses the token, and when that has expired.
    let cluster = &workstation.cluster;
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    workstation.set(json!({}), workstation.plugin(json!({"token": "wrong"})));
    let mut command = workstation.command(NODEWARD, &[("NODE_NAME", "a")]);
    let mut agent = Running(cluster.launch(command.args(["run", "--config=/dev/null"])).unwrap());
    agent.says("Unauthorized");
    let past = "2000-01-01T00:00:00Z";
    workstation.plugin(json!({"token": workstation.token, "expirationTimestamp": past}));
    cluster.await_label("a", "k", Some("v"));
    // The person turns to another cluster, and the agent must stay with its own.
    workstation.set(json!({"server": "https://127.0.0.1:1"}), json!({}));
    workstation.write("runs", "");
    cluster.set_label("a", "k", None);
    cluster.await_label("a", "k", Some("v"));
    assert_ne!(workstation.read("runs"), "");
    drop(agent);

    // A kubeconfig that is named is read again, but its current-context no longer counts.
    let mut kubeconfig = workstation.kubeconfig(json!({}), json!({"token": workstation.token}));
    let path = workstation.write("named", kubeconfig.to_string());
    let mut agent = Running(cluster.spawn_agent_as(&path, "a", "", &[]).unwrap());
    agent.says("and its owners.");
    for (list, other) in [
        ("clusters", json!({"name": "other", "cluster": {"server": "http://127.0.0.1:1"}})),
        ("contexts", json!({"name": "other", "context": {"cluster": "other"}})),
    ] {
        kubeconfig[list].as_array_mut().unwrap().push(other);
    }
    kubeconfig["current-context"] = "other".into();
    workstation.write("named", kubeconfig.to_string());
    cluster.set_label("a", "k", None);
    cluster.await_label("a", "k", Some("v"));
}
