//! Which proxy a connection goes through, by the rules of Go, and so of kubectl and the kubelet.

use std::{env, net::IpAddr};

use anyhow::{Context, Result, bail};
use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq)]
pub struct Proxy {
    pub protocol: Protocol,
    /// Where it listens. The scheme is `https` if the connection to it has TLS, and else `http`.
    pub address: Uri,
    /// A user's name and password.
    pub login: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    HttpConnect,
    Socks5,
}

impl Proxy {
    /// `configured` is the kubeconfig's `proxy-url`, to which no exception applies.
    pub fn choose(server: &Uri, configured: Option<&str>) -> Result<Option<Self>> {
        match configured {
            Some(url) => Self::parse(url).context("the kubeconfig's proxy-url").map(Some),
            None => Self::from_variables(server, |name| env::var(name).ok()),
        }
    }

    fn from_variables(server: &Uri, get: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let variable = |name: &str| {
            [name, &name.to_lowercase()].into_iter().filter_map(&get).find(|it| !it.is_empty())
        };
        let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        let url = variable(name);
        let url = url.filter(|_| !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()));
        url.map(|url| Self::parse(&url).context(format!("the variable {name}"))).transpose()
    }

    /// No error quotes the URL, which may have a password.
    fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let (protocol, scheme, default_port) = match scheme.to_lowercase().as_str() {
            "http" => (Protocol::HttpConnect, "http", 80),
            "https" => (Protocol::HttpConnect, "https", 443),
            "socks5" | "socks5h" => (Protocol::Socks5, "http", 1080),
            _ => bail!("a proxy's scheme must be http, https or socks5"),
        };
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(l, p)| (Some(l), p));
        let login = login.map(|login| {
            let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            (decode(user), decode(password))
        });
        let address = || {
            let url: Uri = format!("{scheme}://{place}").parse().ok()?;
            let (host, port) = (url.host()?, url.port_u16().unwrap_or(default_port));
            format!("{scheme}://{host}:{port}").parse().ok()
        };
        Ok(Self { protocol, address: address().context("it is no proxy's URL")?, login })
    }
}

/// An IPv6 address comes without its brackets.
pub fn host_and_port(url: &Uri) -> (&str, u16) {
    let default = if url.scheme_str() == Some("http") { 80 } else { 443 };
    (url.host().unwrap_or_default().trim_matches(['[', ']']), url.port_u16().unwrap_or(default))
}

pub fn is_local(url: &Uri) -> bool {
    let (host, _) = host_and_port(url);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let (host, port) = host_and_port(server);
    let host = host.to_lowercase();
    let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    let covers = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        // The last part of a bare IPv6 address is no port.
        let name = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
            Some((name, only)) if only.parse() == Ok(port) => name.trim_matches(['[', ']']),
            Some(_) => return false,
            None => entry,
        };
        match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
            (Some(address), _) => name.parse() == Ok(address),
            (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
            (None, None) => host == name || host.ends_with(&format!(".{name}")),
        }
    };
    let no_proxy = no_proxy.to_lowercase();
    let mut entries = no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    is_local(server) || entries.any(|entry| entry == "*" || covers(entry))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, expected) in [
            ("127.0.0.2:6443", "", true),
            ("[::1]:6443", "", true),
            ("localhost", "", true),
            ("b", "a,,b", true),
            ("c.", "a,,b,", false),
            ("api.example.com", " a , EXAMPLE.com ", true),
            ("api.badexample.com", "example.com", false),
            ("example.com", ".example.com", false),
            ("api.example.com", ".example.com", true),
            ("api.example.com", "*.example.com", true),
            ("api.example.com", "example.com:443", true),
            ("api.example.com:6443", "example.com:443", false),
            ("api.example.com", "a,*", true),
            ("192.0.2.1", "*", true),
            ("192.0.2.1", "2.1", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1", "192.0.2.7/24", true),
            ("192.0.2.1", "192.0.2.128/25,192.0.2.0/99", false),
            ("[2001:db8::443]:6443", "2001:db8:0::443", true),
            ("[2001:db8::1]", "[2001:db8::1]:443", true),
            ("[2001:db8::1]", "2001:db8::/32", true),
        ] {
            let url = format!("https://{server}").parse().unwrap();
            assert_eq!(is_exempt(&url, no_proxy), expected, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn a_proxy_s_url_may_leave_out_the_scheme_and_the_port() {
        use Protocol::*;
        for (url, protocol, address, login) in [
            ("proxy:3128", HttpConnect, "http://proxy:3128", None),
            ("HTTPS://proxy/", HttpConnect, "https://proxy:443", None),
            ("socks5://u@[::1]", Socks5, "http://[::1]:1080", Some(("u", ""))),
            ("socks5h://a%5Cb:c:@%20@p:9", Socks5, "http://p:9", Some(("a\\b", "c:@ "))),
        ] {
            let login = login.map(|(user, password)| (user.into(), password.into()));
            let expected = Proxy { protocol, address: address.parse().unwrap(), login };
            assert_eq!(Proxy::parse(url).unwrap(), expected);
        }
    }

    #[test]
    fn the_variable_goes_by_the_server_s_scheme_and_an_empty_one_is_unset() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "a"), ("HTTP_PROXY", "b")];
        let get = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        for (server, expected) in [("https://api", "a"), ("http://api", "b")] {
            let proxy = Proxy::from_variables(&server.parse().unwrap(), get).unwrap();
            assert_eq!(proxy.unwrap().address.host(), Some(expected));
        }
    }

    #[test]
    fn any_variable_is_read_or_refused_and_no_error_has_the_password() {
        let server = "https://api.example.com:6443".parse().unwrap();
        Corpus::of(["«a№.com:443, 192.0.2.0/24,[::1]:1,»*.example.com"])
            .check(|no_proxy| is_exempt(&server, no_proxy));
        Corpus::of(["socks5://«%41»:secret«@»proxy:1080", "u:secret@[::1]"]).check(|url| {
            Proxy::parse(url)
                .inspect_err(|why| assert!(!format!("{why:#}").contains("secret")))
                .is_ok()
        });
    }
}
