#!/bin/sh
# Lints the Java API, and tests it on the desktop JVM. It takes the libraries from a build.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "${1:-$root/build}" && pwd)
junit=${JUNIT:-/usr/share/java/junit4.jar}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"

find java tests/java examples -name '*.java' -exec clang-format --dry-run --Werror {} +
javac -J-XX:TieredStopAtLevel=1 --release 8 -encoding UTF-8 -Werror -Xlint:all,-options,-path \
    -Xdoclint:all,-missing -cp "$junit" -d "$work/classes" java/src/ferry/*.java tests/java/*.java
rm -r "$work/classes/ferry" # what is tested is the build's jar

"$build/tests/write_models" "$work"
"$build/tests/write_toys" "$work"
# The JVM's checks of JNI only print, and it has to be told to share SIGBUS with a library.
status=0
LC_ALL=C.UTF-8 java -XX:TieredStopAtLevel=1 -Xcheck:jni -XX:+AllowUserSignalHandlers -Dmodels="$work" \
    -Djava.library.path="$build/lib" -cp "$build/share/java/ferry.jar:$work/classes:$junit" \
    org.junit.runner.JUnitCore SessionTest ClosingTest TrainerTest LanguageTest \
    >"$work/log" 2>&1 || status=$?
cat "$work/log"
! grep -q 'WARNING.*\(JNI\|native method\)' "$work/log" && exit $status
