//! Each form of file, proxy and credential works, or the message names the cure.

use base64::{Engine, prelude::BASE64_STANDARD};
use testbed::Handshake;

use super::*;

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

impl Workstation {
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
