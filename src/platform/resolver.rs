//! Host names from `/etc/hosts`, and then from the servers in `/etc/resolv.conf`. Both files are
//! read at each look-up, because the agent starts before the network is configured.

use std::{collections::BTreeSet, fs, io, net::IpAddr, pin::pin, time::Duration};

use futures::future::select;
use hickory_resolver::{
    Hosts, Resolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts},
    lookup::Lookup,
    net::{NetError, runtime::TokioRuntimeProvider},
    proto::{
        op::Query,
        rr::{Name, RecordType},
    },
    system_conf::parse_resolv_conf,
};
use tokio::time::timeout;

const FAMILIES: [RecordType; 2] = [RecordType::A, RecordType::AAAA];
/// How long one family's addresses wait for the other's. Some servers never answer for IPv6.
const OTHER_FAMILY: Duration = Duration::from_millis(500);

pub async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    let read =
        |path: &str| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let name = Name::from_str_relaxed(host).map_err(io::Error::other)?;
    // The library would also ask DNS for the other address family, and wait if DNS is down.
    let listed = listed_in(&read("/etc/hosts"), &name)?;
    if !listed.is_empty() {
        return Ok(listed);
    }
    ask_dns(&read("/etc/resolv.conf"), &name).await.map_err(io::Error::other)
}

fn listed_in(hosts_file: &str, name: &Name) -> io::Result<Vec<IpAddr>> {
    let mut hosts = Hosts::default();
    hosts.read_hosts_conf(hosts_file.as_bytes())?;
    let find = |family| hosts.lookup_static_host(&Query::query(name.clone(), family));
    let found: Vec<_> = FAMILIES.into_iter().filter_map(find).collect();
    Ok(found.iter().flat_map(addresses).collect())
}

/// The library only makes the queries. Its own search takes the fastest server's answer, although
/// a public server that is listed as a spare knows no private name, and it hides a server's failure.
async fn ask_dns(resolv_conf: &str, name: &Name) -> Result<Vec<IpAddr>, String> {
    // A file that names no server means the one on this host.
    let (config, mut options) = parse_resolv_conf(resolv_conf)
        .or_else(|_| parse_resolv_conf(format!("{resolv_conf}\nnameserver 127.0.0.1")))
        .map_err(|error| error.to_string())?;
    options.timeout = options.timeout.max(Duration::from_secs(1));
    options.use_hosts_file = ResolveHosts::Never;

    let (mut servers, mut failures) = (config.name_servers().to_vec(), BTreeSet::new());
    for name in candidates(name, &config, options.ndots) {
        for server in servers.clone() {
            match ask(&server, &name, &options).await {
                Ok(found) if found.is_empty() => break,
                Ok(found) => return Ok(found),
                Err(error) => {
                    failures.insert(format!("{} ({error})", server.ip));
                    // Drop a silent server, which would cost its whole time-out for each name.
                    servers.retain(|it| it.ip != server.ip || !matches!(error, NetError::Timeout));
                }
            }
        }
    }
    Err(match Vec::from_iter(failures).join(", ").as_str() {
        "" => "it is neither in /etc/hosts nor in DNS".into(),
        failures => format!("no DNS server answers with an address: {failures}"),
    })
}

/// The full names that `name` may stand for, in the order of resolv.conf(5).
fn candidates(name: &Name, config: &ResolverConfig, ndots: usize) -> Vec<Name> {
    let mut as_given = name.clone();
    as_given.set_fqdn(true);
    if name.is_fqdn() || name.is_localhost() {
        return vec![as_given];
    }
    // The library's domain comes from the host name, unless the file has one.
    let domains =
        config.search().iter().chain(config.domain().filter(|_| config.search().is_empty()));
    let mut names: Vec<_> = domains.filter_map(|it| name.clone().append_domain(it).ok()).collect();
    names.insert(if usize::from(name.num_labels()) > ndots { 0 } else { names.len() }, as_given);
    names
}

/// The addresses of both families. An empty list is the server's answer that there are none.
async fn ask(
    server: &NameServerConfig,
    name: &Name,
    options: &ResolverOpts,
) -> Result<Vec<IpAddr>, NetError> {
    let only_this = ResolverConfig::from_parts(None, Vec::new(), vec![server.clone()]);
    let resolver = Resolver::builder_with_config(only_this, TokioRuntimeProvider::default());
    let resolver = resolver.with_options(options.clone()).build()?;
    let query = async |family| match timeout(options.timeout, resolver.lookup(name.clone(), family))
        .await
    {
        Ok(Ok(found)) => Ok(addresses(&found).collect()),
        Ok(Err(error)) if error.is_no_records_found() => Ok(Vec::new()),
        Ok(Err(error)) => Err(error),
        Err(_) => Err(NetError::Timeout),
    };
    let [four, six] = FAMILIES.map(query);
    let (four, six) = (pin!(four), pin!(six));
    let (first, second) = select(four, six).await.factor_first();
    let mut found: Vec<_> = match first {
        Ok(found) if !found.is_empty() => {
            let more = timeout(OTHER_FAMILY, second).await.ok().and_then(Result::ok);
            [found, more.unwrap_or_default()].concat()
        }
        first => match second.await? {
            none if none.is_empty() => first?,
            found => found,
        },
    };
    found.sort_by_key(IpAddr::is_ipv6);
    Ok(found)
}

fn addresses(lookup: &Lookup) -> impl Iterator<Item = IpAddr> {
    lookup.answers().iter().filter_map(|record| record.data.ip_addr())
}

#[test]
fn search_domains_are_tried_as_the_c_library_tries_them() {
    for (file, host, expected) in [
        ("search a b", "api", "api.a. api.b. api."),
        ("search a b", "api.x", "api.x. api.x.a. api.x.b."),
        ("search a\noptions ndots:2", "api.x", "api.x.a. api.x."),
        ("domain old\nsearch a", "api", "api.a. api."),
        ("search old\ndomain a", "api", "api.a. api."),
        ("search a", "api.", "api."),
        ("search a", "localhost", "localhost."),
    ] {
        let (config, options) = parse_resolv_conf(format!("{file}\nnameserver ::1")).unwrap();
        let names = candidates(&host.parse().unwrap(), &config, options.ndots);
        assert_eq!(Vec::from_iter(names.iter().map(Name::to_string)).join(" "), expected, "{file}");
    }
}

#[test]
fn the_hosts_file_is_read_as_people_write_it() {
    let file = "\u{feff}# The cluster\r\n\r\n192.0.2.1\tAPI.example.com api # old\r\n\
        nonsense\n2001:db8::1 api\n192.0.2.2 under_score";
    for (host, expected) in [
        ("api.example.com", &["192.0.2.1"][..]),
        ("Api.Example.com.", &["192.0.2.1"]),
        ("api", &["192.0.2.1", "2001:db8::1"]),
        ("under_score", &["192.0.2.2"]),
        ("old", &[]),
    ] {
        let found = listed_in(file, &Name::from_str_relaxed(host).unwrap()).unwrap();
        assert_eq!(found.iter().map(IpAddr::to_string).collect::<Vec<_>>(), expected, "{host}");
    }
}
