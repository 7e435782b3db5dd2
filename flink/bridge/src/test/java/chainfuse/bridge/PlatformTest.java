package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

final class PlatformTest {
    @ParameterizedTest
    @CsvSource({
        "7f454c4602010100000000000000000003003e00, x86_64 Linux",
        "7f454c460201010000000000000000000300b700, aarch64 Linux",
        "7f454c4602020100000000000000000000030016, ELF machine 22 Linux",
        "cffaedfe0c000001, macOS",
        "4d5a9000, Windows",
        "'', no known platform"
    })
    void theHeaderNamesThePlatform(String header, String platform, @TempDir Path folder) throws IOException {
        assertEquals(platform, Platform.of(Files.write(folder.resolve("job"), HexFormat.of().parseHex(header))));
    }
}
