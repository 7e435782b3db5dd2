package chainfuse.bridge;

import java.util.regex.Pattern;
import org.apache.flink.runtime.execution.SuppressRestartsException;

/** An error that is likely to come again. Its message is complete, and Java's stack would add nothing. */
final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1;

    private static final Pattern PASSWORD = Pattern.compile("(://[^/:@\\s]*:)\\S*@");

    Failure(String message) {
        super(message, null, false, false);
    }

    /** One with a formatted message, in which no URI shows its password. */
    static Failure concealing(String format, Object... arguments) {
        return new Failure(PASSWORD.matcher(format.formatted(arguments)).replaceAll("$1***@"));
    }

    /** One that fails the job whatever its restart strategy is. */
    static SuppressRestartsException forGood(String message) {
        return new SuppressRestartsException(new Failure(message));
    }
}
