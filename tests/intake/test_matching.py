import pytest

from corpus.intake.matching import FileIndex

PATHS = [
    "/d/march/1.wav",
    "/d/april/1.wav",
    "/d/april/Zoe\u0308.2.wav",
    "/d/x.wav",
    "/d/X.wav",
    "/d/3.wav",
    "/d/3.mp3",
]


@pytest.mark.parametrize(
    ("name", "positions"),
    [
        ("1.wav", [0, 1]),
        ("./april/1.wav", [1]),
        (r"D:\export\March\1.WAV", [0]),
        ("may/1.wav", [0, 1]),
        ("zoë.2", [2]),
        ("zoë.2.mp3", [2]),
        ("zoë", []),
        (r"D:\export\Zoë.2.wav", [2]),
        ("march/Zoë.2.wav", []),
        ("X.wav", [4]),
        ("X.WAV", [3, 4]),
        ("3", [5, 6]),
        ("3.mp3", [6]),
        ("..", []),
    ],
)
def test_a_name_finds_every_file_that_it_could_mean(name, positions):
    assert FileIndex(PATHS, one_delivery=True).find([name]) == {name: positions}


def test_a_name_with_another_folder_or_extension_yields_to_the_name_that_fits():
    found = FileIndex(["/d/march/1.wav"], one_delivery=True).find(
        ["april/1.wav", "march/1.wav", "1.mp3", "1"]
    )
    assert list(found.values()) == [[], [0], [], [0]]


def test_in_a_whole_corpus_another_folder_means_another_file():
    files = FileIndex(["/march/calls/1.wav"], one_delivery=False)
    assert files.find(["may/calls/1.wav", "calls/1.wav"]) == {"may/calls/1.wav": [], "calls/1.wav": [0]}
    assert "though /march/calls/1.wav is" in files.describe_absence("may/calls/1.wav")


def test_files_that_all_have_one_name_are_found_by_their_folders():
    names = [f"{number}/audio.wav" for number in range(20_000)]
    found = FileIndex([f"/d/{name}" for name in names], one_delivery=False).find(names)
    assert list(found.values()) == [[number] for number in range(20_000)]
