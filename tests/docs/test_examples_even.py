HALF = 0  # of the pages; conftest.py has the reader


def test_every_example_runs(page, reader_of):
    reader_of(page).read()
