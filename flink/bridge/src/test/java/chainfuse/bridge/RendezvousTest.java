package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

final class RendezvousTest {
    private final Rendezvous.Ends ends = new Rendezvous.Ends(2);
    private final RollCall all = ends.createAccumulator();

    @Test
    void theJobEndsWithTheLastSubtaskOfTheLastSourceAlsoAfterRestarts() {
        assertFalse(report("a", 0, 1, true));
        assertFalse(report("b", 0, 2, true));
        assertTrue(report("b", 1, 2, true));
        assertFalse(report("b", 0, 2, false));
        assertFalse(report("b", 0, 3, true));
        assertFalse(report("b", 1, 3, true));
        assertTrue(report("b", 2, 3, true));
    }

    private boolean report(String vertex, int subtask, int parallelism, boolean hasEnded) {
        return ends.getResult(ends.add(new Object[] {vertex, subtask, parallelism, hasEnded}, all));
    }
}
