package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.junit.jupiter.api.Test;

final class PiecesTest {
    @Test
    void flinkPutsEachStandInKeyIntoItsGroup() {
        for (int groups : new int[] {1, 7, 128, 300, 32768}) {
            for (int group = 0; group < groups; group++) {
                assertEquals(group, KeyGroupRangeAssignment.assignToKeyGroup(Pieces.keyOf(group), groups));
            }
        }
    }
}
