from station_deploy.cli import main

main()
