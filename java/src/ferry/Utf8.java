package ferry;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;

/** Text crosses JNI as bytes, since JNI's own strings spell NUL and emoji in a way of their own. */
final class Utf8 {
    private Utf8() {
    }

    private static boolean isLoneSurrogate(int point) {
        return point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE;
    }

    /** Half of a surrogate pair becomes U+FFFD. */
    static byte[] encode(String text) {
        StringBuilder whole = new StringBuilder(text.length());
        text.codePoints().forEach(
            point -> whole.appendCodePoint(isLoneSurrogate(point) ? 0xFFFD : point));
        return whole.toString().getBytes(UTF_8);
    }

    /** For a C string, such as a path, which must not turn into another one. Null stays null. */
    static byte[] name(String name) {
        if (name == null)
            return null;
        if (name.codePoints().anyMatch(point -> point == 0 || isLoneSurrogate(point)))
            throw FerryException.badArgument("a name or a path holds NUL or half a character: " +
                                             name.replace("\0", "\\0"));
        return name.getBytes(UTF_8);
    }

    static byte[][] names(List<String> names) {
        return names.stream().map(name -> name(name.toString())).toArray(byte[][] ::new);
    }

    static String decode(byte[] bytes) {
        return bytes == null ? null : new String(bytes, UTF_8);
    }
}
