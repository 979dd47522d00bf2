import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # examples/, for papers and real_data

    from papers.command import main

    main()
