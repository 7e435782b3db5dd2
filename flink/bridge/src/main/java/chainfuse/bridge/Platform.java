package chainfuse.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** What an executable is built for. Java would hand one that it cannot run to a shell. */
final class Platform {
    private Platform() {}

    /** Refuses `executable` unless it is for the platform of the JVM. Only Linux has a known one. */
    static void require(Path executable) throws IOException {
        Path jvm = Path.of("/proc/self/exe");
        if (Files.exists(jvm) && !of(executable).equals(of(jvm))) {
            throw new Failure(("the executable is for %s, and the TaskManager runs on %s\n"
                            + "help: build the program for that target, and pass it to `--executable`")
                    .formatted(of(executable), of(jvm)));
        }
    }

    static String of(Path executable) throws IOException {
        ByteBuffer header;
        try (InputStream file = Files.newInputStream(executable)) {
            header = ByteBuffer.wrap(Arrays.copyOf(file.readNBytes(20), 20));
        }
        return switch (header.getInt(0)) {
            case 0x7f454c46 -> machine(header) + " Linux";
            case 0xcffaedfe, 0xcafebabe -> "macOS";
            default -> header.getShort(0) == 0x4d5a ? "Windows" : "no known platform";
        };
    }

    private static String machine(ByteBuffer elf) {
        short machine = elf.order(elf.get(5) == 1 ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN).getShort(18);
        return switch (machine) {
            case 3 -> "i686";
            case 40 -> "arm";
            case 62 -> "x86_64";
            case 183 -> "aarch64";
            default -> "ELF machine " + machine;
        };
    }
}
