# What the scripts that run servers share. Each sets `home`, the folder of its files.

tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
target=${CARGO_TARGET_DIR:-$tools/../target}

fail() {
    echo "error: $*" >&2
    exit 1
}

# Sets `jars` to a folder with those that tools/maven/$1.xml lists, and fetches them the first time.
# $2 is its `version.wanted`, if it has that.
fetch_jars() {
    local pom=$tools/maven/$1.xml
    command -v java >/dev/null || fail "this needs Java 17 or later"
    jars=$target/jars/$1-${2:+$2-}$(cksum <"$pom" | cut -d' ' -f1)
    [[ -d $jars ]] && return
    command -v mvn >/dev/null || fail "this needs Maven to fetch $1"
    echo "fetching $1" >&2
    mvn --batch-mode --quiet --file "$pom" "-Dversion.wanted=${2-}" -DincludeScope=runtime -DoutputDirectory="$jars.$$" \
        org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2
    mv "$jars.$$" "$jars"
}

# Sets `minio` to the program, and fetches conda-forge's the first time unless one is installed.
find_minio() {
    minio=$(command -v minio) && return
    minio=$target/minio/bin/minio
    [[ -x $minio ]] && return
    command -v micromamba >/dev/null || fail "this needs minio, or micromamba to fetch it"
    echo "fetching minio" >&2
    micromamba create --quiet --yes --prefix "$target/minio" --channel conda-forge minio-server >&2
}

# Makes `certificate.pem` and `key.pem` for 127.0.0.1 in `home`, and `authority.pem`, which has signed it.
make_certificate() {
    [[ -f $home/certificate.pem ]] && return
    command -v openssl >/dev/null || fail "this needs openssl"
    local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650)
    "${new[@]}" -subj /CN=authority -keyout "$home/authority.key" -out "$home/authority.pem" 2>/dev/null
    "${new[@]}" -subj /CN=tester -keyout "$home/key.pem" -out "$home/certificate.pem" \
        -CA "$home/authority.pem" -CAkey "$home/authority.key" \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
}

is_listening() {
    (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# A server that has just been ended may hold its ports for a moment longer.
require_free() {
    local port deadline=$((SECONDS + 3))
    for port; do
        while is_listening "$port"; do
            ((SECONDS < deadline)) || fail "port $port is in use; $port_help"
            sleep 0.1
        done
    done
}

# Runs the rest as the server named $1. Its command line has to mention `home`. Its standard output
# goes to the file `out` if that is set, and otherwise to its log.
launch() {
    local name=$1
    shift
    rm -f "$home/$name.log" "${out-}"
    nohup "$@" >>"${out:-$home/$name.log}" 2>>"$home/$name.log" </dev/null &
    echo $! >"$home/$name.pid"
    disown
}

# A stale id may by now be that of another process.
is_running() {
    [[ -f $home/$1.pid ]] && ps -ww -o args= -p "$(<"$home/$1.pid")" | grep -qF -- "$home"
}

# Waits until the rest succeeds, as long as the server named $1 lives.
await() {
    local name=$1 deadline=$((SECONDS + 120))
    shift
    until "$@"; do
        sleep 0.2
        if ! is_running "$name" || ((SECONDS > deadline)); then
            tail -n 20 "$home/$name.log" >&2
            stop
            fail "the $name did not start; see $home/$name.log"
        fi
    done
}

# Ends the named servers, with the signal `stop_signal` if that is set.
halt() {
    local name deadline=$((SECONDS + 30))
    for name; do
        if is_running "$name"; then kill -s "${stop_signal:-TERM}" "$(<"$home/$name.pid")"; fi
    done
    for name; do
        while is_running "$name"; do
            ((SECONDS < deadline)) || kill -9 "$(<"$home/$name.pid")"
            sleep 0.1
        done
        rm -f "$home/$name.pid"
    done
}
