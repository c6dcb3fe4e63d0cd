#!/usr/bin/env bash
# A ClickHouse cluster named `local` on loopback, with ZooKeeper, for trying Millrace out.
# It needs Debian's packages clickhouse-server and zookeeper, and keeps everything in DIR, where only you can read it.
#
#   cluster.sh start DIR    starts whatever is not running, and prints the value for --clickhouse
#   cluster.sh stop DIR
#
# These variables count at the first start, which saves them in DIR:
#
#   SHARDS, REPLICAS    2 and 2 by default, and at most nine servers in all
#   PORT                ZooKeeper's port, 18120 by default
#   PASSWORD            of the user `default`, in letters and digits. By default it is generated. It is in DIR/password.
#
# SESSION_MS, 4000 by default, is how long ZooKeeper takes to notice that a server is gone.
#
# Servers are numbered from 1, shard by shard. Server N has its process id in DIR/N/pid, and listens on PORT + N for HTTP,
# PORT + 10 + N and PORT + 20 + N. Each lists its statements in system.query_log.
set -euo pipefail
umask 077

refuse() {
  echo "$1" >&2
  exit 2
}

[[ $# == 2 && $1 =~ ^(start|stop)$ ]] || refuse "usage: $0 start|stop DIR"
[[ $1 == start || -f $2/layout ]] || refuse "there is no cluster in $2"
mkdir -p "$2"
[ -O "$2" ] || refuse "$2 belongs to another user"
directory=$(realpath "$2")
PATH=$PATH:/usr/sbin

if [ ! -f "$directory/layout" ]; then
  shards=${SHARDS:-2} replicas=${REPLICAS:-2} port=${PORT:-18120}
  password=${PASSWORD-$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')}
  [[ $shards$replicas =~ ^[1-9]{2}$ ]] && ((shards * replicas <= 9)) || refuse "SHARDS times REPLICAS must be 1 to 9"
  [[ $port =~ ^[1-9][0-9]*$ ]] || refuse "PORT must be a number"
  [[ $password =~ ^[A-Za-z0-9]*$ ]] || refuse "PASSWORD may only have letters and digits"
  chmod 700 "$directory"
  echo "$password" >"$directory/password"
  echo "$shards $replicas $port" >"$directory/layout"
fi
read -r shards replicas port <"$directory/layout"
read -r password <"$directory/password"
servers=$(seq $((shards * replicas)))

# A process id may have been reused, so the process must also name its folder.
is_running() {
  [ -f "$directory/$1/pid" ] && grep -qsF "$directory/$1/" "/proc/$(cat "$directory/$1/pid")/cmdline"
}

launch() {
  local name=$1
  shift
  setsid "$@" >"$directory/$name/output" 2>&1 </dev/null &
  echo $! >"$directory/$name/pid"
}

# await NAME PORT QUESTION ANSWER. An open port is not enough: ZooKeeper opens its own before it serves.
await() {
  for _ in $(seq 600); do
    if (exec 3<>"/dev/tcp/127.0.0.1/$2" && printf %b "$3" >&3 && timeout 2 grep -q "$4" <&3) 2>/dev/null; then return; fi
    sleep 0.1
    is_running "$1" || break
  done
  echo "$1 did not start; see $directory/$1" >&2
  exit 1
}

start_zookeeper() {
  mkdir -p "$directory/zookeeper"
  cat >"$directory/zookeeper/zoo.cfg" <<END
tickTime=100
maxSessionTimeout=60000
dataDir=$directory/zookeeper
clientPortAddress=127.0.0.1
clientPort=$port
admin.enableServer=false
END
  launch zookeeper java -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp /usr/share/java/zookeeper.jar \
    org.apache.zookeeper.server.ZooKeeperServerMain "$directory/zookeeper/zoo.cfg"
}

list_shards() {
  local server
  for server in $servers; do
    if (((server - 1) % replicas == 0)); then echo "<shard><internal_replication>true</internal_replication>"; fi
    echo "<replica><host>127.0.0.1</host><port>$((port + 10 + server))</port><password>$password</password></replica>"
    if ((server % replicas == 0)); then echo "</shard>"; fi
  done
}

start_server() {
  local home=$directory/$1
  mkdir -p "$home"
  cat >"$home/config.xml" <<END
<yandex>
  <logger><level>warning</level><log>$home/log</log></logger>
  <listen_host>127.0.0.1</listen_host>
  <http_port>$((port + $1))</http_port>
  <tcp_port>$((port + 10 + $1))</tcp_port>
  <interserver_http_host>127.0.0.1</interserver_http_host>
  <interserver_http_port>$((port + 20 + $1))</interserver_http_port>
  <interserver_http_credentials><user>replica</user><password>$password</password></interserver_http_credentials>
  <path>$home/data/</path>
  <users_config>users.xml</users_config>
  <mark_cache_size>268435456</mark_cache_size>
  <remote_servers><local>$(list_shards)</local></remote_servers>
  <macros><shard>$((($1 - 1) / replicas + 1))</shard><replica>$1</replica></macros>
  <zookeeper>
    <node><host>127.0.0.1</host><port>$port</port></node>
    <session_timeout_ms>${SESSION_MS:-4000}</session_timeout_ms>
    <identity>clickhouse:$password</identity>
  </zookeeper>
  <distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>
  <query_log><database>system</database><table>query_log</table></query_log>
  <umask>077</umask>
</yandex>
END
  cat >"$home/users.xml" <<END
<yandex>
  <profiles><default><log_queries>1</log_queries></default></profiles>
  <quotas><default/></quotas>
  <users><default>
    <password>$password</password><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota>
  </default></users>
</yandex>
END
  launch "$1" clickhouse-server --config-file="$home/config.xml"
}

if [ "$1" = stop ]; then
  for name in $servers; do
    if is_running "$name"; then kill "$(cat "$directory/$name/pid")"; fi
  done
  for name in $servers zookeeper; do
    if [ "$name" = zookeeper ] && is_running "$name"; then kill "$(cat "$directory/$name/pid")"; fi
    while is_running "$name"; do sleep 0.1; done
  done
  exit
fi

is_running zookeeper || start_zookeeper
await zookeeper "$port" srvr Mode:
for server in $servers; do is_running "$server" || start_server "$server"; done
for server in $servers; do await "$server" $((port + server)) 'GET /ping HTTP/1.0\r\n\r\n' Ok; done
for server in $servers; do echo "http://default:$password@127.0.0.1:$((port + server))"; done | paste -sd ,
