"""The options of `gluonic im2rec`, which are those of MXNet's tool of that name."""

import argparse

SUMMARY = "list a folder of images, or pack listed images into RecordIO files"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", help="how the paths of the .lst, .rec and .idx files start")
    parser.add_argument("root", help="the folder of images")
    add = parser.add_argument_group("making lists").add_argument
    add("--list", action="store_true", help="write PREFIX.lst, and pack nothing")
    add("--recursive", action="store_true", help="take the images of all folders, with a label for each folder")
    add("--exts", nargs="+", metavar="SUFFIX", help="default: those of all formats that are read")
    add("--no-shuffle", dest="shuffle", action="store_false", help="keep the order of the names")
    add(
        "--train-ratio", type=float, default=1, metavar="SHARE", help="for PREFIX_train.lst; the rest is PREFIX_val.lst"
    )
    add("--test-ratio", type=float, default=0, metavar="SHARE", help="for PREFIX_test.lst")
    add("--chunks", type=int, default=1, metavar="N", help="split the images among so many lists")
    add = parser.add_argument_group("packing each PREFIX*.lst").add_argument
    add("--pass-through", action="store_true", help="store the files as they are")
    add("--resize", type=int, default=0, metavar="PIXELS", help="the length of the shorter side")
    add("--center-crop", action="store_true", help="keep the central square")
    add("--color", type=int, default=1, choices=(-1, 0, 1), help="1: colour (default), 0: grey, -1: as stored")
    add("--encoding", default=".jpg", choices=(".jpg", ".png"), help="default: %(default)s")
    add("--quality", type=int, default=95, metavar="N", help="JPEG's, to 100, or PNG's compression, to 9 (default: 95)")
    add("--pack-label", action="store_true", help="store all of an image's labels, not only the first")
    add("--skip-bad", action="store_true", help="leave out the images that cannot be read, and name them")
    add("--num-thread", type=int, metavar="N", help="default: one for each core")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from gluonic._im2rec import _work  # here, so that --help need not load the framework

    _work.run(options)
