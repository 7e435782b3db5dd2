package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import chainfuse.bridge.Ballot.Vote;
import org.junit.jupiter.api.Test;

final class BallotTest {
    private final Ballot.Count count = new Ballot.Count(1);
    private Ballot.Count.Votes votes = count.createAccumulator();

    @Test
    void aTaskThatGivesUpBeforeTheDecisionPreventsIt() {
        assertFalse(cast(0, Vote.PREPARED));
        assertFalse(cast(1, Vote.PREPARED));
        assertFalse(cast(0, Vote.UNPREPARED));
        assertFalse(cast(1, Vote.WAITING));
    }

    @Test
    void aTaskThatGivesUpAfterTheDecisionStillHearsOfIt() {
        assertFalse(cast(0, Vote.WAITING));
        assertTrue(cast(1, Vote.WAITING));
        assertTrue(cast(0, Vote.UNPREPARED));
    }

    private boolean cast(int subtask, Vote vote) {
        Object[] answer = {"vertex", subtask, 2, vote != Vote.UNPREPARED};
        votes = count.add(new Object[] {answer, vote == Vote.WAITING}, votes);
        return count.getResult(votes);
    }
}
