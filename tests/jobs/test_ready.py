from shardmill.jobs.ready import ReadyJobs


def test_each_whole_priority_offers_its_first_jobs_that_are_still_there():
    priorities = {"a": 1.1, "b": 1.9, "c": 1.5, "d": 2.0, "e": None, "f": None, "g": None}
    ready = ReadyJobs(priorities.get)
    ready.update(priorities)
    assert ready.next_in_line(2) == ready.next_in_line(2) == [*"bcdefg"]
    ready -= {"b", "d", "e"}
    assert ready.next_in_line(1) == [*"cfg"]
    ready.add("b")  # as for a retry
    assert ready.next_in_line(1) == [*"bfg"] and ready == {*"abcfg"}
