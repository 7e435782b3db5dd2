package chainfuse.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import org.apache.flink.runtime.util.EnvironmentInformation;

/** The version of the Flink that runs the bridge. This uses only what every version has. */
final class FlinkVersion {
    private static final String FULL = EnvironmentInformation.getVersion();

    /** Such as "1.20", also for a vendor's "1.20-ac1". */
    static final String MINOR = FULL.replaceFirst("^(\\d+\\.\\d+).*", "$1");

    private FlinkVersion() {}

    /** Refuses it unless the jar says that it is supported. */
    static void require() throws IOException {
        var supported = new ArrayList<String>();
        try (InputStream json = Layout.open("layout.json")) {
            Layout.JSON.readTree(json).get("flinkVersions").forEach(version -> supported.add(version.asText()));
        }
        if (!supported.contains(MINOR)) {
            throw new Failure("this is Flink %s, and the jar supports %s".formatted(FULL, String.join(", ", supported)));
        }
    }
}
