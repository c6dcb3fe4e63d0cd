#!/usr/bin/env bash
# A ClickHouse cluster named `local` on loopback, for trying Millrace out: two shards of two replicas, and ZooKeeper.
# It needs Debian's packages clickhouse-server and zookeeper, and keeps everything in DIR.
#
#   cluster.sh start DIR    starts whatever is not running, and prints the value for --clickhouse
#   cluster.sh stop DIR
#
# Servers 1 and 2 are the first shard, and 3 and 4 the second. Server N has its process id in DIR/N/pid, and listens on
# PORT + N for HTTP, PORT + 10 + N and PORT + 20 + N. ZooKeeper listens on PORT, which is 18120 unless it is set.
set -euo pipefail

if [ $# != 2 ] || [[ $1 != start && $1 != stop ]]; then
  echo "usage: $0 start|stop DIR" >&2
  exit 2
fi
mkdir -p "$2"
directory=$(realpath "$2")
port=${PORT:-18120}
PATH=$PATH:/usr/sbin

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
tickTime=500
dataDir=$directory/zookeeper
clientPortAddress=127.0.0.1
clientPort=$port
admin.enableServer=false
END
  launch zookeeper java -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp /usr/share/java/zookeeper.jar \
    org.apache.zookeeper.server.ZooKeeperServerMain "$directory/zookeeper/zoo.cfg"
}

shard() {
  echo "<shard><internal_replication>true</internal_replication>"
  for server in "$@"; do echo "<replica><host>127.0.0.1</host><port>$((port + 10 + server))</port></replica>"; done
  echo "</shard>"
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
  <path>$home/data/</path>
  <users_config>users.xml</users_config>
  <mark_cache_size>268435456</mark_cache_size>
  <remote_servers><local>$(shard 1 2)$(shard 3 4)</local></remote_servers>
  <macros><shard>$((($1 + 1) / 2))</shard><replica>$1</replica></macros>
  <zookeeper>
    <node><host>127.0.0.1</host><port>$port</port></node>
    <session_timeout_ms>4000</session_timeout_ms>
  </zookeeper>
  <distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>
</yandex>
END
  cat >"$home/users.xml" <<END
<yandex>
  <profiles><default><background_pool_size>4</background_pool_size></default></profiles>
  <quotas><default/></quotas>
  <users><default>
    <password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
  </default></users>
</yandex>
END
  launch "$1" clickhouse-server --config-file="$home/config.xml"
}

if [ "$1" = stop ]; then
  for name in 1 2 3 4; do
    if is_running $name; then kill "$(cat "$directory/$name/pid")"; fi
  done
  for name in 1 2 3 4 zookeeper; do
    if [ $name = zookeeper ] && is_running $name; then kill "$(cat "$directory/$name/pid")"; fi
    while is_running $name; do sleep 0.1; done
  done
  exit
fi

is_running zookeeper || start_zookeeper
await zookeeper "$port" srvr Mode:
for server in 1 2 3 4; do is_running $server || start_server $server; done
for server in 1 2 3 4; do await $server $((port + server)) 'GET /ping HTTP/1.0\r\n\r\n' Ok; done
seq -s , -f "http://127.0.0.1:%.0f" $((port + 1)) $((port + 4))
