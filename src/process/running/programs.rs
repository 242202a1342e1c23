//! Programs that can hold a server's socket without being the server.

use crate::process::procfs;
use nix::unistd::Pid;

// A name that ends in `*` stands for all that begin so. The kernel keeps 15 bytes of a process's name.
const FORWARDERS: &str = "docker-proxy dockerd com.docker.* rootlesskit rootlessport* conmon slirp4netns pasta pasta.* \
    passt passt.* gvproxy vpnkit* wslrelay* lxd incusd qemu-* VBox* limactl kubectl oc kube-proxy kubelet k3s* socat ssh \
    sshd sshd-* autossh nc nc.* ncat netcat rinetd redir stunnel* ghostunnel systemd-socket-* cloud-sql-proxy \
    cloud_sql_proxy cloudflared session-manager* tailscaled toxiproxy*";
const PROXIES: &str = "nginx openresty haproxy envoy caddy traefik apache2 httpd lighttpd h2o nghttpx varnishd squid \
    pound hitch linkerd2-proxy mitmproxy mitmdump pgbouncer pgpool pgcat odyssey proxysql maxscale mysqlrouter nutcracker";
const SUPERVISORS: &str = "sh bash dash ash zsh ksh fish sudo su runuser timeout time flock unshare make init systemd \
    tini docker-init dumb-init catatonit runsv s6-* supervisord circusd einhorn systemfd watchexec cargo-watch inetd \
    xinetd PM2*";
const DATA_STORES: &str = "postgres postmaster mysqld mariadbd redis-server valkey-server memcached mongod etcd";
/// Those of databases, caches and brokers, which are often in containers.
pub(super) const DATA_STORE_PORTS: [u16; 12] =
    [1433, 1521, 2379, 3306, 5432, 5672, 6379, 6432, 9092, 9200, 11211, 27017];

pub(super) fn is_a_data_store(pid: Pid) -> bool {
    procfs::stat(pid).is_some_and(|stat| DATA_STORES.split(' ').any(|name| name == stat.comm))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProgramRole {
    /// It passes every connection on.
    Forwarder,
    /// It passes requests on, unless it is set up to answer them.
    Proxy,
    /// It starts other programs.
    Supervisor,
    Server,
}

pub(super) struct Program {
    pub name: String,
    pub role: ProgramRole,
}

impl Program {
    /// By the process's name, or else by its executable's, since a script names the process after itself.
    pub fn of(pid: Pid) -> Self {
        let name = procfs::stat(pid).map(|stat| stat.comm).unwrap_or_default();
        let executable = procfs::as_owner(pid, || std::fs::read_link(format!("/proc/{pid}/exe"))).unwrap_or_default();
        let executable = executable.file_name().unwrap_or_default().to_string_lossy();
        for known in [&name, executable.trim_end_matches(" (deleted)")] {
            if let Some(role) = ProgramRole::of(known) {
                return Self { name: known.into(), role };
            }
        }
        Self { name, role: ProgramRole::Server }
    }
}

impl ProgramRole {
    fn of(name: &str) -> Option<Self> {
        let fits = |known: &str| known.strip_suffix('*').map_or(name == known, |start| name.starts_with(start));
        let lists = [(FORWARDERS, Self::Forwarder), (PROXIES, Self::Proxy), (SUPERVISORS, Self::Supervisor)];
        lists.into_iter().find(|(names, _)| names.split_whitespace().any(fits)).map(|(_, role)| role)
    }
}

#[cfg(test)]
mod tests {
    use super::ProgramRole;

    #[test]
    fn a_name_counts_whole_unless_it_is_listed_as_a_start() {
        for name in ["docker-proxy", "rootlesskit", "slirp4netns", "pasta.avx2", "ssh", "kubectl", "systemd-socket-"] {
            assert_eq!(ProgramRole::of(name), Some(ProgramRole::Forwarder), "{name}");
        }
        assert_eq!(
            [ProgramRole::of("haproxy"), ProgramRole::of("PM2 v5.4.2: God")],
            [Some(ProgramRole::Proxy), Some(ProgramRole::Supervisor)]
        );
        for name in ["gunicorn", "shop", "redis-server", "pastatime", ""] {
            assert_eq!(ProgramRole::of(name), None, "{name}");
        }
    }
}
